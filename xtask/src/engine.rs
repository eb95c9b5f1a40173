//! Builds a whole ggml with CMake, as the shared libraries that `qconform run --ggml` takes.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result};

use crate::{setup, util};

/// ggml's own top level wants files that packages leave out, so it is built as a part of this.
const PARENT: &str =
    "cmake_minimum_required(VERSION 3.14)\nproject(engine C CXX)\nadd_subdirectory(${GGML} ggml)\n";

/// The run that checks all of the installed CPU back end, and accepts only its known failures.
pub(crate) fn check(qconform: &Path, out: &Path) -> Result<Command> {
    let manifest = setup::ggml().with_extension("toml");
    fs::write(&manifest, include_str!("engine/cpu.toml"))?;
    let mut command = Command::new(qconform);
    // Few machines have AMX, and the findings list its faults too.
    command
        .arg("run")
        .arg(manifest)
        .arg("--out")
        .arg(out)
        .args(["--device=CPU (", "--device=CPU REPACK"]);
    Ok(command)
}

/// Prepares `folder` for building the CPU back end of the ggml in `source`, and whatever `flags` add.
pub(crate) fn configure(source: &Path, folder: &Path, flags: &[String]) -> Result<()> {
    let parent = folder.join("parent");
    fs::create_dir_all(&parent)
        .and_then(|()| fs::write(parent.join("CMakeLists.txt"), PARENT))
        .with_context(|| format!("cannot write to {}", parent.display()))?;
    let mut cmake = Command::new("cmake");
    cmake.arg("-S").arg(parent).arg("-B").arg(folder).arg(format!("-DGGML={}", source.display()));
    // llama.cpp turns llamafile's kernels on, and ggml alone does not.
    cmake.args(["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON", "-DGGML_LLAMAFILE=ON"]);
    cmake.args([
        "-DCMAKE_INSTALL_LIBDIR=lib",
        "-DCMAKE_INSTALL_RPATH=$ORIGIN",
        "--log-level=WARNING",
    ]);
    util::run(cmake.args(flags))
}

fn compiler(folder: &Path) -> Result<Command> {
    let mut cmake = Command::new("cmake");
    cmake
        .arg("--build")
        .arg(folder)
        .arg("--parallel")
        .arg(std::thread::available_parallelism()?.to_string());
    Ok(cmake)
}

/// Compiles all that can be compiled, and returns the messages, even if it fails.
pub(crate) fn try_compile(folder: &Path) -> Result<Output> {
    compiler(folder)?.args(["--", "--keep-going"]).output().context("cannot start cmake")
}

/// Compiles a configured folder, and installs its `lib` and `include` in `prefix`.
pub(crate) fn install(folder: &Path, prefix: &Path) -> Result<()> {
    util::run(&mut compiler(folder)?)?;
    util::output(Command::new("cmake").arg("--install").arg(folder).arg("--prefix").arg(prefix))
        .map(drop)
}
