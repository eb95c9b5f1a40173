//! Starts the program that serves a Python function. Its text is in the binary, so the function's
//! environment needs only NumPy.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::job::PythonFunction;

const SERVER: &str = include_str!("serve_function.py");
const INTERPRETER: &str = "QCONFORM_PYTHON";

pub(super) fn command(function: &PythonFunction) -> Command {
    let mut command = Command::new(interpreter());
    command.args(["-c", SERVER]).arg(&function.folder).args([&function.module, &function.function]);
    command
}

/// The user's choice, or else that of the virtual environment which qconform is installed in.
fn interpreter() -> PathBuf {
    let name = if cfg!(windows) { "python.exe" } else { "python3" };
    let of_environment = || {
        let beside = env::current_exe().ok()?.with_file_name(name);
        beside.parent()?.with_file_name("pyvenv.cfg").is_file().then_some(beside)
    };
    let chosen = env::var_os(INTERPRETER).filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen.or_else(of_environment).unwrap_or_else(|| name.into())
}
