//! Compiles GLSL by running `glslc`, and keeps the SPIR-V on disk.

use std::fs;
use std::process::{Child, Command, Stdio};

use ash::vk;

use crate::backend::stored::Stored;
use crate::backend::{Failure, log};
use crate::process::child;
use crate::source::Kernel;
use crate::source::Source;

/// The compiler's name and version, or how to get it.
pub(in crate::backend) fn version() -> String {
    let child =
        child::spawn(Command::new("glslc").arg("--version").stderr(Stdio::null()), Vec::new());
    match child.and_then(Child::wait_with_output) {
        Ok(output) => {
            let text = String::from_utf8_lossy(&output.stdout);
            format!("glslc ({})", text.lines().next().unwrap_or_default())
        }
        Err(_) => "none: glslc is missing, so only SPIR-V runs".into(),
    }
}

/// SPIR-V for a device with this version of Vulkan, and the compiler's warnings.
pub(super) fn compile(
    kernel: &Kernel,
    source: &Source,
    text: &str,
    version: u32,
) -> Result<(Vec<u8>, String), Failure> {
    let glslc = which::which("glslc").map_err(|_| {
        let remedy = "install it (Debian: apt install glslc) or the Vulkan SDK";
        Failure::Usage(format!("GLSL is compiled by `glslc`, which is not on the PATH; {remedy}"))
    })?;
    // Later options win, so the manifest can ask for another target.
    let target = format!("--target-env=vulkan1.{}", vk::api_version_minor(version).min(2));
    let mut args = vec!["-fshader-stage=compute".into(), target];
    // glslc would define a bare name as nothing, where C compilers define it as 1.
    let value = |define: &str| if define.contains('=') { "" } else { "=1" };
    args.extend(kernel.defines.iter().map(|define| format!("-D{define}{}", value(define))));
    args.extend(kernel.options.iter().cloned());
    // The optimiser would strip the names by which scalars are set.
    if kernel.options.iter().any(|option| matches!(&option[..], "-O" | "-Os")) {
        args.push("-g".into());
    }

    let failed = |error| Failure::Usage(format!("cannot run {}: {error}", glslc.display()));
    let stamp = fs::metadata(&glslc).map_err(failed)?;
    let stored = Stored::new("spirv-1", &(&glslc, stamp.len(), stamp.modified().ok(), &args, text));
    let relocate = |log: &[u8]| log::relocate(&String::from_utf8_lossy(log), "<stdin>", source);
    if let Some((log, spirv)) = stored.load() {
        return Ok((spirv, relocate(&log)));
    }

    let mut command = Command::new(&glslc);
    command.args(&args).args(["-o", "-", "-"]).stderr(Stdio::piped());
    let child = child::spawn(&mut command, text.into()).map_err(failed)?;
    let output = child.wait_with_output().map_err(failed)?;
    let log = relocate(&output.stderr);
    match output.status.code() {
        Some(0) => {}
        // glslc speaks in its own name only of its command line.
        _ if log.starts_with("glslc: error") => return Err(Failure::Usage(log)),
        Some(1) => return Err(refusal(log)),
        _ => {
            let (glslc, status) = (glslc.display(), output.status);
            let words = format!("{glslc} failed with {status}; try another version of it\n{log}");
            return Err(Failure::Usage(words.trim_end().into()));
        }
    }
    stored.save(&output.stderr, &output.stdout);
    Ok((output.stdout, log))
}

/// What it means that glslc refused a kernel with this log.
fn refusal(log: String) -> Failure {
    // With `enable` this is only a warning, and the errors come where the extension is used.
    if let Some((_, rest)) = log.split_once("extension not supported: ") {
        let (name, glslc) = (rest.split_whitespace().next().unwrap_or_default(), version());
        let remedy = "put a newer one on the PATH, such as the Vulkan SDK's";
        return Failure::Unsupported(format!("needs {name}, which {glslc} lacks; {remedy}\n{log}"));
    }
    if log.contains("requires SPIR-V 1.") || log.contains("current targeted SPIR-V version") {
        let remedy = "give a later `--target-env` in `options`, if the device has it";
        return Failure::Unsupported(format!("needs a newer version of SPIR-V; {remedy}\n{log}"));
    }
    Failure::Build(log)
}
