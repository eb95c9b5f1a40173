//! Builds an OpenCL C program, with a stand-in for `half` where the compiler has none.

use opencl3::error_codes::{CL_INVALID_BUILD_OPTIONS, CL_OUT_OF_HOST_MEMORY, ClError};
use opencl3::program::Program;

use super::Opencl;
use super::optional::{self, words};
use crate::backend::{Failure, log};
use crate::source::Kernel;
use crate::source::Source;

/// What the compiler is told to call the source, in place of a temporary file's name.
const NAME: &str = "qconform-source.cl";

/// Clang has `_Float16` even where the driver lacks `cl_khr_fp16`. The built-in functions take
/// the real `half`, so the scalar ones are replaced too. As `-D` options this fails to link.
const HALF: &str = "\
#define half _Float16
#undef vload_half
#define vload_half(i, p) ((float)(p)[i])
#undef vstore_half
#define vstore_half(x, i, p) ((void)((p)[i] = (half)(x)))
#undef vstore_half_rte
#define vstore_half_rte vstore_half
#undef convert_float
#define convert_float(x) ((float)(x))
#undef as_half
#define as_half(x) __builtin_astype((x), half)
";

pub(super) struct Compiled {
    pub program: Program,
    pub log: String,
    pub notes: Vec<String>,
}

pub(super) fn program(
    opencl: &Opencl,
    kernel: &Kernel,
    source: &Source,
    text: &str,
) -> Result<Compiled, Failure> {
    // Some compilers take `half` without listing the extension, so only a build can tell.
    let log = match attempt(opencl, kernel, source, "", text) {
        Err(Failure::Build(log)) => log,
        other => return other,
    };
    let unsupported = |name: &str, log: &str| {
        Failure::Unsupported(format!("needs {name}, which the device lacks; try another\n{log}"))
    };
    if log.contains("doesn't support that OpenCL C version") {
        return Err(unsupported("the version of OpenCL C that -cl-std names", &log));
    }
    let offered = offered(opencl)?;
    let lacks = |name: &str| !offered.iter().any(|listed| listed == name);
    let refusal = |log: String| match optional::missing(&log, text, &kernel.options, lacks) {
        Some(name) => unsupported(name, &log),
        None => Failure::Build(log),
    };
    // NVIDIA's compiler takes a scalar `half`, and then finds no conversion for it.
    let about_half = |word| {
        matches!(word, "half" | "as_half")
            || is_half_vector(word)
            || (word == "convert_float" && words(text).any(|word| word == "half"))
    };
    if !lacks("cl_khr_fp16") || !words(&log).any(about_half) {
        return Err(refusal(log));
    }
    match attempt(opencl, kernel, source, HALF, text) {
        Ok(mut compiled) => {
            let note = "the device lacks cl_khr_fp16, so `half` was defined as `_Float16`";
            compiled.notes.push(note.into());
            Ok(compiled)
        }
        Err(Failure::Build(log)) if log.contains("_Float16") || words(&log).any(is_half_vector) => {
            Err(unsupported("cl_khr_fp16", &log))
        }
        Err(Failure::Build(log)) => Err(refusal(log)),
        failure => failure,
    }
}

/// The device's extensions, and its optional features of OpenCL C 3.0.
fn offered(opencl: &Opencl) -> Result<Vec<String>, ClError> {
    let mut names =
        Vec::from_iter(opencl.device.extensions()?.split_whitespace().map(String::from));
    // Devices before OpenCL 3.0 refuse the question.
    for feature in opencl.device.opencl_c_features().unwrap_or_default() {
        let name = feature.name.iter().take_while(|&&byte| byte != 0);
        names.push(name.map(|&byte| char::from(byte)).collect());
    }
    // These have all of its functions.
    if names.iter().any(|name| name == "__opencl_c_subgroups" || name == "cl_intel_subgroups") {
        names.push("cl_khr_subgroups".into());
    }
    Ok(names)
}

/// Whether a word is a vector of `half`, or a built-in function for one.
fn is_half_vector(word: &str) -> bool {
    ["half2", "half3", "half4", "half8", "half16"].iter().any(|name| word.ends_with(name))
}

fn attempt(
    opencl: &Opencl,
    kernel: &Kernel,
    source: &Source,
    prelude: &str,
    text: &str,
) -> Result<Compiled, Failure> {
    let mut whole = prelude.to_owned();
    // Drivers split options at every space, so macros go into the text.
    for define in &kernel.defines {
        let (name, value) = define.split_once('=').unwrap_or((define, "1"));
        whole += &format!("#define {name} {value}\n");
    }
    whole += &format!("#line 1 \"{NAME}\"\n{text}\n");
    let options = format!("-cl-kernel-arg-info {}", kernel.options.join(" "));
    let bad_options = || Failure::Usage(format!("OpenCL rejects the options {:?}", kernel.options));
    if options.contains('\0') {
        return Err(bad_options());
    }

    let mut program = Program::create_from_source(&opencl.context, &whole)?;
    let built = program.build(&[opencl.device.id()], options.trim_end());
    let log = log::relocate(&program.get_build_log(opencl.device.id())?, NAME, source);
    match built {
        Ok(()) => Ok(Compiled { program, log, notes: Vec::new() }),
        Err(ClError(CL_INVALID_BUILD_OPTIONS)) => Err(bad_options()),
        Err(error @ ClError(CL_OUT_OF_HOST_MEMORY)) => Err(error.into()),
        Err(error) if log.is_empty() => Err(Failure::Build(error.to_string())),
        Err(_) => Err(Failure::Build(log)),
    }
}
