//! Every faulty fixture fails, for its fault alone, and every right one passes.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{Sandbox, fix, fixture};
use qconform_reports::{JobResult, Verdict};

/// Kernels that need the default profile's large launches, or whose form matters only under some
/// scales. The others get the quick one, which shows that it catches their faults too.
const DEFAULT_PROFILE: [&str; 4] = [
    "second_grid_dimension_ignored.comp",
    "distributed.comp",
    "recentred.cl",
    "factored_mat_vec.cl",
];

/// The kernels of a folder in one language.
fn kernels(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap().path());
    let kernels: Vec<_> = entries.filter(|path| path.extension().unwrap() == extension).collect();
    assert!(!kernels.is_empty(), "no .{extension} file in {folder}");
    kernels
}

/// Runs `source` in place of `kernel`, through its manifest or else the plain interface.
fn run(kernel: &Path, source: &str) -> (Option<i32>, JobResult, String) {
    let sandbox = Sandbox::new();
    let name = kernel.file_name().unwrap().to_str().unwrap();
    sandbox.write(name, source);
    let profile = if DEFAULT_PROFILE.contains(&name) { "default" } else { "quick" };
    let mut args = vec!["run", "--no-diagnosis", "--profile", profile];
    match source.lines().find_map(|line| line.strip_prefix("// scheme: ")) {
        Some(scheme) => args.extend([name, "--scheme", scheme]),
        None => {
            sandbox.write("kernel.toml", fs::read(kernel.with_extension("toml")).unwrap());
            args.push("kernel.toml");
        }
    }
    let ended = sandbox.run(args);
    assert!(sandbox.join("qconform.out/results.json").exists(), "{name}: {ended}");
    (ended.code, sandbox.only_result(), format!("{name}: {ended}"))
}

fn check_passes(kernel: &Path, source: &str) {
    let (code, result, output) = run(kernel, source);
    assert_eq!(code, Some(0), "{output}");
    assert!(matches!(result.verdict, Verdict::Exact | Verdict::Permitted), "{output}");
    assert!(result.elements > result.unjudged, "{output}");
}

fn check_faults(extension: &str) {
    for kernel in kernels("faults", extension) {
        let source = fs::read_to_string(&kernel).unwrap();
        let (code, result, output) = run(&kernel, &source);
        assert_eq!(code, Some(1), "{output}");
        // A crash or a failed build would not show that the fault itself was seen.
        assert!(matches!(result.verdict, Verdict::Wrong | Verdict::Flaky), "{output}");
        check_passes(&kernel, &fix(&source));
    }
}

fn check_right(extension: &str) {
    for kernel in kernels("right", extension) {
        check_passes(&kernel, &fs::read_to_string(&kernel).unwrap());
    }
}

#[test]
fn faulty_wgsl_fails_until_fixed() {
    check_faults("wgsl");
}

#[test]
fn faulty_glsl_fails_until_fixed() {
    check_faults("comp");
}

#[test]
fn faulty_opencl_fails_until_fixed() {
    check_faults("cl");
}

#[test]
fn unusual_wgsl_passes() {
    check_right("wgsl");
}

#[test]
fn unusual_glsl_passes() {
    check_right("comp");
}

#[test]
fn unusual_opencl_passes() {
    check_right("cl");
}
