//! The shape of the code: imports point one way, and each seam's members are named in one place.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of the crate. Each may use only those before it.
const LAYERS: [&str; 31] = [
    "sync",
    "cache",
    "file",
    "process",
    "rng",
    "input_error",
    "stop",
    "case",
    "clock",
    "op",
    "formula",
    "source",
    "backend",
    "ggml",
    "job",
    "manifest",
    "subject",
    "check",
    "diagnosis",
    "replay",
    "checker",
    "trial",
    "probe",
    "error",
    "output",
    "worker",
    "runner",
    "api",
    "cli",
    "lib",
    "main",
];

/// Every source file below a folder of the workspace, by its path from there, without its tests.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let (mut pending, mut found) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        } else if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap().replace("\r\n", "\n");
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            found.push((path.strip_prefix(&root).unwrap().with_extension(""), code.join("\n")));
        }
    }
    assert!(found.len() > 10, "{folder}");
    found
}

/// The modules that follow `crate::`, alone or in braces.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let first =
        |path| str::trim_start(path).split(|c: char| !c.is_alphanumeric() && c != '_').next();
    paths.filter_map(first).filter(|word| LAYERS.contains(word)).collect()
}

#[test]
fn a_module_uses_only_the_layers_below_it() {
    let layer = |module: &str| {
        LAYERS
            .iter()
            .position(|layer| *layer == module)
            .expect("a new module needs a place in LAYERS")
    };
    for (path, code) in sources("harness/src") {
        let own = path.iter().next().unwrap().to_str().unwrap();
        for used in imports(&code) {
            assert!(layer(used) <= layer(own), "{} uses `{used}`", path.display());
            assert!((own, used) != ("diagnosis", "check"), "{} uses `check`", path.display());
        }
    }
    assert_eq!(
        imports("use crate::{file, manifest};\ncrate::op::operand(x)"),
        ["file", "manifest", "op"]
    );
}

/// The operations' modules are private, so only their names could leak.
#[test]
fn only_its_own_module_names_an_operation() {
    let harness = sources("harness/src").into_iter().filter(|(path, _)| !path.starts_with("op"));
    // That file reads results from before the record had the wording.
    let reports = sources("reports/src").into_iter().filter(|(path, _)| !path.ends_with("wording"));
    for (path, code) in harness.chain(reports) {
        for name in [
            "\"dequant\"",
            "\"get_rows\"",
            "\"mat_vec\"",
            "\"mat_mul\"",
            "\"mat_mul_id\"",
            "\"repack\"",
        ] {
            assert!(!code.contains(name), "{} has {name}", path.display());
        }
    }
}

#[test]
fn only_the_table_names_a_backend() {
    for (path, code) in sources("harness/src").into_iter().filter(|(path, _)| path != "backend") {
        for name in ["Backend::Wgpu", "Backend::Vulkan", "Backend::Opencl", "Backend::Cuda"] {
            assert!(!code.contains(name), "{} has {name}", path.display());
        }
    }
}
