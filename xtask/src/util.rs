//! Paths and child processes that the commands share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use anyhow::{Context, Result};
pub(crate) use xtask_start::forget_package;

/// The repository's root.
pub(crate) fn root() -> PathBuf {
    // `cargo run` sets this at run time too, which stays right when a built tree is moved.
    let xtask = env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).parent().expect("xtask lies in the repository").to_owned()
}

/// Cargo's build folder, wherever it is configured to be.
pub(crate) fn target_dir() -> PathBuf {
    let exe = env::current_exe().expect("a running program has a path");
    exe.ancestors().nth(2).expect("xtask lies in a profile's folder").to_owned()
}

/// The cargo that started us, in the repository's root.
pub(crate) fn cargo() -> Command {
    let mut command = xtask_start::cargo();
    command.current_dir(root());
    command
}

/// Builds the `qconform` binary and returns its path.
pub(crate) fn qconform() -> Result<PathBuf> {
    // Selecting the workspace gives dependencies the features that they have in the tests, so they
    // are built once. Naming the binary keeps cargo from replacing the xtask that is running.
    static BUILT: AtomicBool = AtomicBool::new(false);
    if !BUILT.load(Ordering::Relaxed) {
        run(cargo().args(["build", "--workspace", "--bin", "qconform"]))?;
        BUILT.store(true, Ordering::Relaxed);
    }
    Ok(target_dir().join("debug").join(format!("qconform{}", env::consts::EXE_SUFFIX)))
}

/// Runs a command to its end, and fails unless it succeeds. It is never silent for long.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    Ok(xtask_start::run(command)?)
}

/// Like [`run`], and returns the command's standard output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    Ok(xtask_start::output(command)?)
}

/// Has cargo fetch one version of a published crate, without building it, and returns its folder.
///
/// The folder is cargo's own copy: read it, and change only copies.
pub(crate) fn published_crate(name: &str, version: &str) -> Result<PathBuf> {
    let scratch = target_dir().join("published").join(format!("{name}-{version}"));
    fs::create_dir_all(&scratch).with_context(|| format!("cannot make {}", scratch.display()))?;
    let manifest = scratch.join("Cargo.toml");
    fs::write(scratch.join("lib.rs"), "")?;
    fs::write(
        &manifest,
        format!(
            "[package]\nname = \"fetch\"\nedition = \"2024\"\n\n[lib]\npath = \"lib.rs\"\n\n\
             [dependencies]\n{name} = {{ version = \"={version}\", default-features = false }}\n\n\
             [workspace]\n"
        ),
    )?;
    let metadata = output(
        cargo()
            .args(["metadata", "--format-version=1", "--filter-platform=host-tuple"])
            .arg("--manifest-path")
            .arg(&manifest),
    )
    .with_context(|| format!("cannot fetch {name} {version}"))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let packages = metadata["packages"].as_array().into_iter().flatten();
    packages
        .filter(|package| package["name"] == name && package["version"] == version)
        .find_map(|package| Path::new(package["manifest_path"].as_str()?).parent())
        .map(Path::to_owned)
        .with_context(|| format!("cargo did not list {name} {version}"))
}

/// The scheme that a `--scheme` flag names, for clap's `value_parser`.
pub(crate) fn scheme(name: &str) -> Result<&'static qconform_reference::Scheme> {
    qconform_reference::Scheme::named(name).context("no such scheme")
}
