//! A running program: sends it requests, and says what each reply, or the lack of one, means.
//!
//! The program shares the worker's standard error, which is kept with the job. Time limits are the watchdog's.

use std::io::{self, Read, Write};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::message::{Launch, Reply, Start, VERSION};
use crate::process::{self, child};
use crate::stop::Failure;

const MAX_REPLY_BYTES: usize = 64 << 10;
/// How much of a bad reply is quoted.
const QUOTED_CHARS: usize = 120;
/// How long a program may take to leave once its input has ended.
const GRACE: Duration = Duration::from_secs(3);

pub(super) struct Connection {
    child: Child,
    /// What messages call the program.
    name: String,
    launches: u64,
}

/// Why there is no reply.
enum Silence {
    /// The program has ended, or closed its output.
    Ended,
    /// It wrote something else, which these words describe.
    Garbled(String),
}

impl Connection {
    /// Starts the program, and waits until it is ready. Until then nothing is the fault of the code under test.
    pub fn open(mut command: Command, name: String, start: &Start) -> Result<Self, Failure> {
        let child = child::spawn_piped(&mut command).map_err(|error| {
            let program = command.get_program().to_string_lossy();
            let is_bare = !program.contains(std::path::is_separator);
            let hint = match std::path::Path::new(&*program).is_file() && is_bare {
                true => "; a file here needs ./ before it",
                false => "",
            };
            Failure::Usage(format!("cannot start `{program}`: {error}{hint}"))
        })?;
        let mut connection = Self { child, name: name.clone(), launches: 0 };
        let why = match connection.ask(start) {
            Ok(Reply::Ready(VERSION)) => return Ok(connection),
            Ok(Reply::Unsupported(why)) => return Err(Failure::Unsupported(why)),
            Ok(Reply::Ready(other)) => {
                format!(
                    "it speaks version {other} of the protocol, and this release speaks {VERSION}"
                )
            }
            Ok(
                Reply::Error(why)
                | Reply::Invalid(why)
                | Reply::NoMemory(why)
                | Reply::Unavailable(why),
            ) => why,
            Ok(Reply::Done(_)) => format!("its first reply must be {{\"ready\": {VERSION}}}"),
            Err(Silence::Garbled(what)) => format!("it {what}"),
            Err(Silence::Ended) => format!("it {} before its first reply", connection.end().0),
        };
        Err(Failure::Usage(format!("cannot check `{name}`: {why}")))
    }

    pub fn next_number(&mut self) -> u64 {
        self.launches += 1;
        self.launches
    }

    /// Returns once the program has written the output. `shape` gives the words for the launch's shape.
    pub fn launch(
        &mut self,
        launch: &Launch<'_>,
        shape: impl Fn() -> String,
    ) -> Result<(), Failure> {
        let reply = self.ask(launch);
        if matches!(reply, Ok(Reply::Done(number)) if number == launch.launch) {
            return Ok(());
        }
        let during = format!("in a launch of {}, `{}`", shape(), self.name);
        Err(match reply {
            Ok(Reply::Ready(_) | Reply::Done(_)) => {
                Failure::Reply(format!("{during} did not reply {{\"done\": {}}}", launch.launch))
            }
            Ok(Reply::Unsupported(why)) => Failure::Unsupported(why),
            Ok(Reply::Error(why)) => Failure::Crashed(format!("{during} failed: {why}")),
            Ok(Reply::Invalid(why)) => {
                Failure::Reply(format!("{during} gave no usable result: {why}"))
            }
            Ok(Reply::NoMemory(why)) => {
                Failure::Memory(format!("`{}` ran out of memory: {why}", self.name))
            }
            Ok(Reply::Unavailable(why)) => {
                Failure::Usage(format!("cannot check `{}`: {why}", self.name))
            }
            Err(Silence::Garbled(what)) => Failure::Reply(format!("{during} {what}")),
            Err(Silence::Ended) => match self.end() {
                (how, true) => Failure::Usage(format!("{during} {how}")),
                (how, false) => Failure::Crashed(format!("{during} {how}")),
            },
        })
    }

    fn ask(&mut self, request: &impl Serialize) -> Result<Reply, Silence> {
        let mut line = serde_json::to_vec(request).expect("requests hold only text and numbers");
        line.push(b'\n');
        if let Some(requests) = &mut self.child.stdin {
            // If the program has gone, the end of its output says so below.
            let _ = requests.write_all(&line);
        }
        let pipe = self.child.stdout.take().ok_or(Silence::Ended)?;
        let mut replies = child::Output { child: &mut self.child, pipe, expects_more: false };
        let reply = read_reply(&mut replies);
        self.child.stdout = Some(replies.pipe);
        if matches!(reply, Err(Silence::Garbled(_))) {
            // It may still be at work on memory that is about to be used again.
            let _ = self.child.kill();
        }
        reply
    }

    /// Waits for a program that has no more to say. Returns how it ended, and whether that came from outside.
    fn end(&mut self) -> (String, bool) {
        self.child.stdin = None;
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline {
            match self.child.try_wait() {
                Ok(Some(status)) if process::was_killed(status) => {
                    let how = "was killed from outside, or for lack of memory";
                    return (format!("{how}, with {status}"), true);
                }
                Ok(Some(status)) => return (format!("ended with {status}"), false),
                Ok(None) | Err(_) => thread::sleep(Duration::from_millis(1)),
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        ("closed its standard output".to_owned(), false)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.end();
    }
}

/// Reads one JSON object. Anything else is refused as soon as it shows, with no wait for the end of a line.
fn read_reply(replies: &mut impl Read) -> Result<Reply, Silence> {
    let (mut text, mut chunk) = (Vec::new(), [0; 4096]);
    loop {
        let count = match replies.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read.unwrap_or(0),
        };
        text.extend(&chunk[..count]);
        let said = text.trim_ascii();
        let why = match serde_json::from_slice(said) {
            Ok(reply) => return Ok(reply),
            Err(_) if text.len() > MAX_REPLY_BYTES => {
                format!("a reply has at most {} KiB", MAX_REPLY_BYTES >> 10)
            }
            Err(_) if said.is_empty() && count == 0 => return Err(Silence::Ended),
            Err(_) if said.first().is_some_and(|&first| first != b'{') => {
                "standard output is for replies, so print to standard error".to_owned()
            }
            Err(error) if error.is_eof() && count > 0 => continue,
            Err(error) => format!("a reply is one JSON object with one key ({error})"),
        };
        let quoted: String = String::from_utf8_lossy(said).chars().take(QUOTED_CHARS).collect();
        return Err(Silence::Garbled(format!("wrote {quoted:?}, which is no reply: {why}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives its bytes one at a time.
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
            assert!(!self.0.is_empty(), "this read would wait for ever");
            self.0.read(&mut into[..1])
        }
    }

    #[test]
    fn a_reply_is_taken_in_any_pieces_and_without_a_line_end() {
        let reply = read_reply(&mut Trickle("\r\n{ \"error\" :\n\"\\u00e9 ü\" }".as_bytes()));
        assert!(matches!(reply, Ok(Reply::Error(why)) if why == "é ü"));
        assert!(matches!(read_reply(&mut Trickle(b"{\"done\": 12}")), Ok(Reply::Done(12))));
    }

    #[test]
    fn what_can_become_no_reply_is_refused_without_waiting() {
        for text in ["h", "1", "\"", "{done", "{\"fine\"", "{\"done\": 1,", "{\"done\": \"1\""] {
            let reply = read_reply(&mut Trickle(text.as_bytes()));
            assert!(matches!(reply, Err(Silence::Garbled(_))), "{text}");
        }
        assert!(matches!(read_reply(&mut io::repeat(b' ')), Err(Silence::Garbled(_))));
    }
}
