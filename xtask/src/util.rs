//! Paths and child processes that the commands share.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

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
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    forget_package(&mut command).current_dir(root());
    command
}

/// Some build scripts watch the variables that `cargo run` set for xtask. Passed on, they would
/// have those crates rebuilt after every plain `cargo build`.
pub(crate) fn forget_package(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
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

/// How long a command may print nothing before we say that it is still at work.
const SILENCE: Duration = Duration::from_secs(5);

/// Runs a command to its end, and fails unless it succeeds.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    if io::stderr().is_terminal() {
        command.env("CARGO_TERM_COLOR", "always");
    }
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot start `{}`", show(command)))?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let (sender, lines) = mpsc::channel();
    relay(stdout, io::stdout(), sender.clone());
    relay(stderr, io::stderr(), sender);
    let (started, program) = (Instant::now(), Path::new(command.get_program()).file_name());
    loop {
        match lines.recv_timeout(SILENCE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_none() => {
                let (program, seconds) = (program.unwrap_or_default(), started.elapsed().as_secs());
                eprintln!("    ({} is at work, {seconds} s so far)", program.display());
            }
            Err(_) => break,
        }
    }
    let status = child.wait()?;
    ensure!(status.success(), "`{}` failed ({status})", show(command));
    Ok(())
}

/// Copies a child's lines on a thread of its own, and tells of each.
fn relay(
    from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
    tell: mpsc::Sender<()>,
) {
    thread::spawn(move || {
        for line in BufReader::new(from).split(b'\n').map_while(Result::ok) {
            // The child must be able to go on, even if nobody reads our output any more.
            let _ = to.write_all(&[&line[..], b"\n"].concat());
            let _ = tell.send(());
        }
    });
}

/// Like [`run`], and returns the command's standard output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start `{}`", show(command)))?;
    ensure!(output.status.success(), "`{}` failed ({})", show(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn show(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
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
