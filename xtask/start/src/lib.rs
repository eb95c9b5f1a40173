//! Runs child processes for xtask, and says that they are still at work whenever they are silent.

use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

/// How long a command may print nothing before we say that it is still at work.
const SILENCE: Duration = Duration::from_secs(5);
/// Takes a terminal's cursor to the start of its line, and erases the line.
const ERASE_LINE: &[u8] = b"\r\x1b[K";

/// Runs a command to its end, and fails unless it succeeds.
pub fn run(command: &mut Command) -> io::Result<()> {
    run_into(command, &mut io::stdout())
}

/// Like [`run`], and returns the command's standard output in place of printing it.
pub fn output(command: &mut Command) -> io::Result<String> {
    let mut bytes = Vec::new();
    run_into(command, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The cargo that started us.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    forget_package(&mut command);
    command
}

/// Some build scripts watch the variables that `cargo run` set for us. Passed on, they would have
/// those crates rebuilt after every plain `cargo build`.
pub fn forget_package(command: &mut Command) -> &mut Command {
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

fn run_into(command: &mut Command, stdout: &mut dyn Write) -> io::Result<()> {
    let is_terminal = io::stderr().is_terminal();
    if is_terminal {
        command.env("CARGO_TERM_COLOR", "always");
    }
    Relay { stdout, stderr: &mut io::stderr(), is_terminal, silence: SILENCE }.run(command)
}

/// Where a child's lines go.
struct Relay<'a> {
    stdout: &'a mut dyn Write,
    stderr: &'a mut dyn Write,
    /// On a terminal, the note about a silent child is erased by whatever follows it.
    is_terminal: bool,
    silence: Duration,
}

/// One line that a child printed, with its line feed.
enum Line {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

impl Relay<'_> {
    fn run(self, command: &mut Command) -> io::Result<()> {
        let shown = show(command);
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.map_err(|error| io::Error::other(format!("cannot start `{shown}`: {error}")))?;
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let (sender, lines) = mpsc::channel();
        read_lines(stdout, Line::Stdout, sender.clone());
        read_lines(stderr, Line::Stderr, sender);
        let program = Path::new(command.get_program()).file_name().unwrap_or_default().display();
        let (started, mut has_note) = (Instant::now(), false);
        loop {
            let received = lines.recv_timeout(self.silence);
            // Write errors are ignored: the child must go on, even if nobody reads our output any more.
            if std::mem::take(&mut has_note) {
                let _ = self.stderr.write_all(ERASE_LINE);
            }
            let _ = match received {
                Ok(Line::Stdout(line)) => self.stdout.write_all(&line),
                Ok(Line::Stderr(line)) => self.stderr.write_all(&line),
                Err(RecvTimeoutError::Timeout) if child.try_wait()?.is_none() => {
                    has_note = self.is_terminal;
                    let (seconds, end) =
                        (started.elapsed().as_secs(), if has_note { "" } else { "\n" });
                    write!(self.stderr, "    ({program} is at work, {seconds} s so far){end}")
                }
                Err(_) => break,
            };
        }
        match child.wait()? {
            status if status.success() => Ok(()),
            status => Err(io::Error::other(format!("`{shown}` failed ({status})"))),
        }
    }
}

/// Sends the lines of one of a child's streams, from a thread of its own.
fn read_lines(from: impl Read + Send + 'static, kind: fn(Vec<u8>) -> Line, to: mpsc::Sender<Line>) {
    thread::spawn(move || {
        let (mut from, mut line) = (BufReader::new(from), Vec::new());
        while from.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            let _ = to.send(kind(std::mem::take(&mut line)));
        }
    });
}

fn show(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// How a shell script ended, and what went to standard output and standard error.
    fn relayed(script: &str, is_terminal: bool) -> (io::Result<()>, String, String) {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let silence = Duration::from_millis(200);
        let relay = Relay { stdout: &mut stdout, stderr: &mut stderr, is_terminal, silence };
        let ended = relay.run(Command::new("sh").args(["-c", script]));
        (ended, String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
    }

    #[test]
    fn a_silent_child_is_announced_and_its_output_is_kept_as_it_was() {
        let (ended, stdout, stderr) = relayed("echo one; sleep 1; printf two", false);
        ended.unwrap();
        assert_eq!(stdout, "one\ntwo");
        assert!(stderr.starts_with("    (sh is at work, ") && stderr.ends_with(" s so far)\n"));
    }

    #[test]
    fn a_terminal_keeps_no_note_and_a_failure_names_the_command() {
        let (ended, _, stderr) = relayed("sleep 1; echo no >&2; exit 3", true);
        assert!(stderr.contains(" s so far)\r\x1b[Kno\n"), "{stderr:?}");
        assert_eq!(stderr.matches('\n').count(), 1);
        assert!(ended.unwrap_err().to_string().ends_with("exit 3` failed (exit status: 3)"));
    }
}
