//! What the command does about CUDA on a machine where it has no device.

mod common;

use common::{Ended, Sandbox, fixture, root};

/// Hides the GPUs of a machine that has some.
fn without_cuda(sandbox: &Sandbox, args: &[&str]) -> Ended {
    Ended::from(sandbox.command().env("CUDA_VISIBLE_DEVICES", "").args(args).output().unwrap())
}

#[test]
fn each_command_says_what_is_missing_and_blames_no_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("k.cu", "__global__ void k(const char *src, float *dst) {}");
    let manifest = fixture("cuda/widen.toml");
    for args in [
        &["devices", "--backend=cuda"][..],
        &["run", "--backend=cuda"],
        &["run", "k.cu", "--scheme=q8_0"],
        &["run", manifest.to_str().unwrap()],
        &["init", "k.cu"],
    ] {
        without_cuda(&sandbox, args).exits(2).says("the CUDA driver").says("; install ");
    }
}

#[test]
fn our_cuda_kernels_run_only_on_request() {
    let (sandbox, kernels) = (Sandbox::new(), root().join("kernels"));
    let count = |backend: &str, args: &[&str]| {
        let listed = sandbox.run([&["run", "--list"], args].concat());
        listed.exits(0).stdout.lines().filter(|id| id.starts_with(backend)).count()
    };
    let (all, own) = (kernels.to_str().unwrap(), kernels.join("cuda"));
    let jobs = count("opencl/", &[]);
    assert!(jobs > 0);
    assert_eq!(count("cuda/", &[]), 0);
    assert_eq!(count("cuda/", &[all]), 0);
    assert_eq!(count("cuda/", &["--backend=cuda,opencl"]), jobs);
    assert_eq!(count("cuda/", &[all, "--backend=cuda"]), jobs);
    assert_eq!(
        count("cuda/", &[own.to_str().unwrap(), kernels.join("wgsl").to_str().unwrap()]),
        jobs
    );
}

#[test]
fn a_scalar_need_not_be_spelt_where_the_source_cannot_name_it() {
    let sandbox = Sandbox::new();
    for (file, name, exit) in [("k.ptx", "n", 0), ("k.cu", "arg2", 0), ("k.cu", "n", 2)] {
        sandbox.write(file, "");
        let call = format!("bind = ['src', 'dst']\nthreads = 'blocks'\nset = {{ {name} = 1 }}");
        sandbox.write("k.toml", format!("kernel = '{file}'\nscheme = 'q8_0'\n{call}"));
        sandbox.run(["run", "--list", "k.toml"]).exits(exit);
    }
}

#[test]
fn a_key_that_the_language_cannot_heed_is_refused() {
    let sandbox = Sandbox::new();
    for (file, key, language) in [
        ("k.cu", "parameters = 'int n'", "CUDA"),
        ("k.cu", "spec = { 0 = 1 }", "CUDA"),
        ("k.ptx", "defines = 'N'", "PTX"),
        ("k.ptx", "options = '-G'", "PTX"),
    ] {
        sandbox.write(file, "");
        sandbox.write("k.toml", format!("kernel = '{file}'\nscheme = 'q8_0'\n{key}"));
        sandbox
            .run(["run", "--list", "k.toml"])
            .exits(2)
            .says(&format!("does not apply to {language}"));
    }
}
