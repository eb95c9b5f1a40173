//! Turns a file of CUDA or PTX into code for the driver and the signatures of its kernels. It needs no GPU.
//!
//! PTX says only how large a kernel's parameters are. So CUDA is compiled a second time, with debug
//! information, which has their names and types even where macros or templates make the kernel.

use std::{fs, thread};

use serde::{Deserialize, Serialize};

use super::nvrtc::{Input, Nvrtc, Output};
use super::signature::Signature;
use super::{debug_info, ptx};
use crate::backend::shape::choose_entry;
use crate::backend::stored::Stored;
use crate::backend::{Build, Failure, log};
use crate::source::{Kernel, Language, Source};

/// What the compiler is told to call the source.
pub(super) const NAME: &str = "qconform-source.cu";

const STANDARD: &str = include_str!("standard.h");
/// The headers that it stands in for.
#[rustfmt::skip]
const STANDARD_NAMES: [&str; 18] = [
    "assert.h", "float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h",
    "cassert", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib", "cstring",
];

const USE_NVCC: &str = "compile the file with `nvcc -ptx`, and check the .ptx file, with the kernel's \
                        parameter list as `parameters` in the manifest or `--parameters` of `init`";

/// What is known of a file's kernels.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Compiled {
    kernels: Vec<Signature>,
    /// The symbol that the [`name_expression`] stands for.
    named: Option<String>,
    /// The compiler's warnings, with places as `NAME:LINE`.
    pub log: String,
}

impl Compiled {
    /// The kernel that `entry` names, as its source does or by its symbol.
    pub fn choose(&self, kernel: &Kernel) -> Result<&Signature, Failure> {
        let wanted = self.named.as_deref().or(kernel.entry.as_deref());
        if let Some(found) = self.kernels.iter().find(|it| Some(&*it.symbol) == wanted) {
            return Ok(found);
        }
        // Overloads, and kernels of different namespaces, share a name.
        let is_unique = |name: &str| self.kernels.iter().filter(|it| it.name == name).count() == 1;
        let names =
            self.kernels.iter().map(|it| if is_unique(&it.name) { &*it.name } else { &it.symbol });
        match choose_entry(&Vec::from_iter(names), wanted) {
            Ok(at) => Ok(&self.kernels[at]),
            Err(why) if kernel.language == Language::Cuda => Err(Failure::Usage(format!(
                "{why}\nA template is named with its arguments, as in `entry = \"dequant<float>\"`."
            ))),
            Err(why) => Err(why),
        }
    }
}

/// The entry point, if only the compiler can tell its symbol.
pub(super) fn name_expression(kernel: &Kernel) -> Option<&str> {
    let entry = kernel.entry.as_deref().filter(|_| kernel.language == Language::Cuda);
    entry.filter(|entry| entry.contains(['<', ':']) && !entry.contains(char::is_control))
}

/// The kernels, and the image that the driver loads, for an architecture such as `sm_90`.
pub(super) fn file(build: &Build<'_>, architecture: &str) -> Result<(Compiled, Vec<u8>), Failure> {
    let (kernel, text) = (build.kernel, build.text()?);
    if kernel.language == Language::Ptx {
        let compiled = Compiled { kernels: ptx::kernels(text), named: None, log: String::new() };
        return Ok((compiled, text.into()));
    }
    let nvrtc = Nvrtc::get()?;
    let stamp = fs::metadata(&nvrtc.file).ok().map(|it| (it.len(), it.modified().ok()));
    let settings = (&kernel.defines, &kernel.options, name_expression(kernel), architecture);
    let stored = Stored::new("cuda-1", &(&nvrtc.file, stamp, STANDARD, settings, text));
    if let Some((json, image)) = stored.load()
        && let Ok(compiled) = serde_json::from_slice(&json)
    {
        return Ok((compiled, image));
    }
    let (compiled, image) = with(nvrtc, build, architecture)?;
    stored.save(&serde_json::to_vec(&compiled).expect("it is plain data"), &image);
    Ok((compiled, image))
}

/// As [`file()`], for CUDA and with no cache.
pub(super) fn with(
    nvrtc: &Nvrtc,
    build: &Build<'_>,
    architecture: &str,
) -> Result<(Compiled, Vec<u8>), Failure> {
    let attempt = |prelude| both_ways(nvrtc, build, architecture, prelude);
    // nvcc includes C's headers unasked. Files that are written for NVRTC often have their own
    // `uint64_t`, so the stand-in comes only when something is missing.
    let outputs = match attempt("") {
        Err(Failure::Build(log)) if log.contains("is undefined") => attempt(STANDARD),
        outputs => outputs,
    };
    let (code, debug) = outputs.map_err(|failure| match failure {
        Failure::Build(log) => refusal(&log, build.source),
        Failure::Usage(why) if why.contains("--gpu-architecture") => Failure::Usage(format!(
            "{why}\nThe GPU is {architecture}; set CUDA_HOME to a toolkit that knows it."
        )),
        failure => failure,
    })?;
    let mut kernels = ptx::kernels(&code.ptx);
    debug_info::describe(&debug.ptx, &mut kernels).map_err(|why| {
        Failure::Usage(format!("NVRTC's debug information cannot be read ({why}); {USE_NVCC}"))
    })?;
    let compiled = Compiled { kernels, named: code.symbol, log: with_colons(&code.log) };
    Ok((compiled, if code.cubin.is_empty() { code.ptx.into() } else { code.cubin }))
}

/// The code as the manifest asks for it, and the same with debug information.
fn both_ways(
    nvrtc: &Nvrtc,
    build: &Build<'_>,
    architecture: &str,
    prelude: &str,
) -> Result<(Output, Output), Failure> {
    let (kernel, mut text) = (build.kernel, prelude.to_owned());
    for define in &kernel.defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        text += &format!("#define {name} {value}\n");
    }
    text += &format!("#line 1\n{}\n", build.text()?);

    let (chosen, mut options): (Vec<_>, Vec<_>) =
        kernel.options.iter().cloned().partition(|option| {
            option.starts_with("-arch=") || option.starts_with("--gpu-architecture=")
        });
    let chosen = chosen.last().and_then(|option| option.split_once('='));
    let architecture = chosen.map_or(architecture, |(_, value)| value);
    options.push("--no-source-include".into());
    options.extend(nvrtc.include_folders().iter().map(|folder| format!("-I{}", folder.display())));
    let compile = |more: &[String]| {
        nvrtc.compile(&Input {
            name: NAME,
            text: &text,
            headers: &STANDARD_NAMES.map(|name| (name, STANDARD)),
            options: &[&options, more].concat(),
            name_expression: name_expression(kernel),
        })
    };
    // A virtual architecture spares the second build its machine code.
    let debug = [format!("-arch={}", architecture.replace("sm_", "compute_")), "-G".into()];
    thread::scope(|scope| {
        // The compiler recurses deeply, and expects a stack as large as a program's.
        let builder = thread::Builder::new().stack_size(64 << 20);
        let debug = builder.spawn_scoped(scope, || compile(&debug)).map_err(Failure::no_memory)?;
        let code = compile(&[format!("-arch={architecture}")])?;
        // NVRTC 12.4 cannot describe a function that a macro defines.
        let debug = debug.join().expect("compiling does not panic").map_err(|why| {
            let what = "NVRTC builds the kernel, but not with the debug information that names its parameters";
            Failure::Unsupported(format!("{what}; use 12.8 or later, or {USE_NVCC}\n{why}"))
        })?;
        Ok((code, debug))
    })
}

/// What it means that NVRTC refused a kernel with this log.
fn refusal(log: &str, source: &Source) -> Failure {
    let log = log::relocate(&with_colons(log), NAME, source);
    let errors = Vec::from_iter(log.lines().filter(|line| line.contains("error")));
    let says = |words: &[&str]| errors.iter().any(|line| words.iter().any(|it| line.contains(it)));
    let why = if errors.first().is_some_and(|line| line.starts_with("__nv_name_map")) {
        return Failure::Usage(format!("`entry` names no kernel of the source\n{log}"));
    } else if let Some((_, rest)) = log.split_once("open source file \"") {
        let name = rest.split('"').next().unwrap_or_default();
        format!(
            "needs the header {name}; if it is yours, name its folder in `include`; if it is CUDA's, \
             set CUDA_HOME to a toolkit with headers; otherwise {USE_NVCC}"
        )
    } else if says(&["in JIT mode", "kernel launch"]) {
        format!("has code for the host, which NVRTC does not take; {USE_NVCC}")
    } else if says(&["namespace \"std\" has no member"]) {
        format!("needs C++'s library, which NVRTC lacks; {USE_NVCC}")
    } else if says(&ptx::NEWER_TARGET) {
        "needs another kind of GPU, or an `-arch=` in `options`".to_owned()
    } else {
        return Failure::Build(log);
    };
    Failure::Unsupported(format!("{why}\n{log}"))
}

/// Writes NVRTC's places, `NAME(12)` and `at line 12`, as `NAME:12`.
fn with_colons(log: &str) -> String {
    let log = log.replace(&format!(" of {NAME}"), "");
    let log = log::renumber(&log, &format!("{NAME}("), |line, rest| {
        Some(format!("{NAME}:{line}{}", rest.strip_prefix(')')?))
    });
    log::renumber(&log, "at line ", |line, rest| {
        (!rest.starts_with(" of ")).then(|| format!("at {NAME}:{line}{rest}"))
    })
}
