//! Runs the `qconform` binary in a scratch folder and reads what it leaves there.

#![allow(dead_code, reason = "each test file uses some of these helpers")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

use qconform_reports::{JobResult, Run};
use tempfile::TempDir;

/// A file or folder under `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

/// Puts the code of the `// fixed:` comment in place of the line above it.
pub fn fix(source: &str) -> String {
    let (before, after) = source.split_once("// fixed: ").expect("a fault has its fix");
    let (above, _faulty) = before.trim_end().rsplit_once('\n').unwrap();
    format!("{above}\n{after}")
}

/// The repository's root.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder in which `cargo xtask setup --install` has installed ggml's CPU back end.
pub fn ggml() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools").join("ggml");
    assert!(folder.exists(), "there is no built ggml; run `cargo xtask setup --install`");
    folder
}

/// An empty working directory, removed when dropped.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// The binary, to be started in this folder. All tests share one cache, apart from the user's.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_qconform"));
        command
            .current_dir(self.path())
            .env("QCONFORM_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("qconform-cache"))
            .env_remove("GITHUB_ACTIONS")
            .env_remove("GITHUB_WORKSPACE")
            .stdin(Stdio::null());
        command
    }

    /// Runs `qconform ARGS` to its end.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Ended {
        Ended::from(self.command().args(args).output().unwrap())
    }

    /// Starts `qconform ARGS`, with all that it prints going to the file `log`.
    pub fn start(&self, log: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Running {
        let log = fs::File::create(self.join(log)).unwrap();
        Running(
            self.command().args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(),
        )
    }

    /// `qconform.out/results.json`.
    pub fn results(&self) -> Run {
        Run::read(&self.join("qconform.out/results.json")).unwrap()
    }

    /// The result of a run that had one job.
    #[track_caller]
    pub fn only_result(&self) -> JobResult {
        let mut results = self.results().results;
        assert_eq!(results.len(), 1, "{results:#?}");
        results.remove(0)
    }
}

/// A command that is still running. It is killed when dropped.
pub struct Running(pub Child);

impl Running {
    /// Waits for its exit code.
    #[track_caller]
    pub fn code(&mut self) -> Option<i32> {
        eventually("the command ends", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Sends a signal, such as `INT`.
pub fn signal(name: &str, pid: u32) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success()
    );
}

/// Waits until `probe` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// How a command ended. `code` is `None` if a signal killed it.
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Asserts that `text` is on standard output or standard error.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {:?}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
