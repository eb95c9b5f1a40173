//! Compiles GLSL by running `glslc`, and keeps the SPIR-V on disk.
//!
//! An entry of the cache is a checksum, the length of the log, the log and the SPIR-V. It appears
//! by a rename, so runs at the same time see all of it or none. The cache is only a help: one that
//! is damaged or cannot be written costs time and nothing else.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use ash::vk;
use xxhash_rust::xxh3::xxh3_64;

use crate::backend::recent::digest;
use crate::backend::{Failure, log};
use crate::cache;
use crate::process::child;
use crate::source::Kernel;
use crate::source::Source;

const LIFETIME: Duration = Duration::from_hours(30 * 24);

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
    let key = digest(&(&glslc, stamp.len(), stamp.modified().ok(), &args, text));
    let entry = cache::folder("spirv-1").map(|folder| folder.join(format!("{key:032x}")));
    let relocate = |log: &[u8]| log::relocate(&String::from_utf8_lossy(log), "<stdin>", source);
    if let Some((log, spirv)) = entry.as_deref().and_then(load) {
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
    if let Some(entry) = entry {
        store(&entry, &output.stderr, &output.stdout).ok();
    }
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

fn load(entry: &Path) -> Option<(Vec<u8>, Vec<u8>)> {
    let bytes = fs::read(entry).ok()?;
    let (checksum, body) = bytes.split_first_chunk()?;
    let (length, rest) = body.split_first_chunk()?;
    let (log, spirv) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
    (u64::from_le_bytes(*checksum) == xxh3_64(body)).then(|| (log.into(), spirv.into()))
}

fn store(entry: &Path, log: &[u8], spirv: &[u8]) -> io::Result<()> {
    let folder = entry.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    let body = [&(log.len() as u64).to_le_bytes(), log, spirv].concat();
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&xxh3_64(&body).to_le_bytes())?;
    file.write_all(&body)?;
    file.persist(entry)?;
    // Every edit of a kernel adds an entry, so old ones must go.
    for old in fs::read_dir(folder)? {
        let old = old?;
        if old.metadata()?.modified()?.elapsed().is_ok_and(|age| age > LIFETIME) {
            fs::remove_file(old.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_read_back_unless_it_is_damaged() {
        let folder = tempfile::tempdir().unwrap();
        let entry = folder.path().join("entry");
        store(&entry, b"warning", b"code").unwrap();
        assert_eq!(load(&entry), Some((b"warning".into(), b"code".into())));

        let whole = fs::read(&entry).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&entry, damaged).unwrap();
                assert_eq!(load(&entry), None);
            }
        }
    }
}
