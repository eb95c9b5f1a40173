//! What a worker prints, kept apart for each request and cut to a bounded size.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, thread};

use super::protocol::END_OF_LOG;
use crate::sync::lock;

/// Bytes kept from the start of a request's output, and as many from its end.
const KEPT_BYTES: usize = 4096;

/// The end of the output is written before the answer, so this runs out only if code under test
/// has taken the stream away.
const PATIENCE: Duration = Duration::from_secs(2);

/// The reading end of a worker's standard error.
pub(super) struct Log {
    excerpt: Arc<Mutex<Excerpt>>,
    ends: Receiver<()>,
}

impl Log {
    /// Drains `stream` from now on, so that printing never blocks the worker.
    pub fn follow(stream: impl Read + Send + 'static, echo: bool) -> Self {
        let (ended, ends) = mpsc::channel();
        let log = Self { excerpt: Arc::default(), ends };
        let excerpt = Arc::clone(&log.excerpt);
        thread::spawn(move || {
            let mut stream = BufReader::new(stream);
            let mut line = Vec::new();
            while matches!((&mut stream).take(1 << 16).read_until(b'\n', &mut line), Ok(1..)) {
                if line == END_OF_LOG {
                    let _ = ended.send(());
                } else {
                    lock(&excerpt).push(&line);
                    if echo && line != b"\n" {
                        let _ = io::stderr().write_all(&line);
                    }
                }
                line.clear();
            }
        });
        log
    }

    /// What was printed since the last call. The worker must have answered or died.
    pub fn take(&self) -> String {
        let _ = self.ends.recv_timeout(PATIENCE);
        mem::take(&mut *lock(&self.excerpt)).into_text()
    }
}

/// The start and the end of a stream: the first complaint and the last words.
#[derive(Default)]
struct Excerpt {
    head: Vec<u8>,
    left_out: usize,
    tail: VecDeque<u8>,
}

impl Excerpt {
    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess;
    }

    fn into_text(mut self) -> String {
        if self.left_out > 0 {
            self.head.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).trim().to_owned()
    }
}
