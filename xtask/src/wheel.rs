//! Builds the Python package's wheel, installs it in a fresh virtual environment, and tests it there.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::setup::tool;
use crate::util::{self, root, target_dir};

pub(crate) fn test() -> Result<()> {
    let folder = target_dir().join("wheel");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let (wheels, environment) = (folder.join("dist"), folder.join("venv"));
    let pip = ["-m", "pip", "--quiet", "--disable-pip-version-check"];

    // In this profile the command has been built already.
    let mut build = tool("python");
    util::forget_package(&mut build).env("QCONFORM_BUILD_PROFILE", "dev").args(pip);
    build.args(["wheel", "--no-build-isolation", "--no-deps", ".", "--wheel-dir"]);
    util::run(build.arg(&wheels))?;

    // The environment borrows pip, pytest and the package's dependencies from the tools' own.
    util::run(tool("python").args(["-m", "venv", "--without-pip"]).arg(&environment))?;
    let python = || {
        let mut python = Command::new(environment.join("bin/python"));
        python.current_dir(root());
        python
    };
    let packages = |mut python: Command| {
        util::output(python.args(["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]))
    };
    fs::write(Path::new(packages(python())?.trim()).join("tools.pth"), packages(tool("python"))?)?;
    let install = ["install", "--no-index", "qconform", "--find-links"];
    util::run(python().args(pip).args(install).arg(&wheels))?;

    let mut pytest = python();
    pytest.args(["-m", "pytest", "--quiet", "-p", "no:cacheprovider", "--numprocesses=2"]);
    // The two processes keep the cores busy, and NumPy's own threads would only spin.
    pytest.env("OMP_NUM_THREADS", "1");
    util::run(pytest.args(["python/tests", "examples/python/test_numpy_kernels.py"]))
}
