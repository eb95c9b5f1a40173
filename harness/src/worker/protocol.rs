//! What a parent and a worker say to each other: one line of JSON for each message.

use std::io::{BufRead, Read};
use std::path::PathBuf;

use qconform_reports::Device;
use qconform_reports::internal::JobRecord;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::case::Shape;
use crate::check::Settings;
use crate::checker::Aftermath;
use crate::input_error::InputError;
use crate::job::Job;
use crate::source::{Kernel, Language};

/// The arguments that make a program a worker. To a test harness they are the name of the test that
/// `worker!` defines, a flag, and a filter that matches nothing.
pub(super) const ARGUMENTS: [&str; 3] = ["qconform_worker", "--nocapture", "serve-1"];

/// The variable that names the file of a worker's [`Heartbeat`](super::heartbeat::Heartbeat).
pub(super) const HEARTBEAT: &str = "QCONFORM_WORKER_HEARTBEAT";

/// The line after which a worker's standard output carries only messages.
pub(super) const GREETING: &[u8] = b"qconform worker ready\n";

/// The line on a worker's standard error that ends what belongs to one request.
pub(super) const END_OF_LOG: &[u8] = b"\x1eqconform end of log\n";

const MAX_LINE_BYTES: u64 = 64 << 20;

/// What a parent asks. Only listing, opening, and checking a program or a library need no open device.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Answered with `Vec<Device>`.
    List(Backend),
    /// Answered with `()`.
    Open(Backend, usize),
    /// Answered with `Listing`.
    ListEngine(PathBuf),
    /// Answered with `()`.
    OpenEngine(PathBuf, Box<Device>),
    /// Answered with an `Option<String>` for each job: why the open engine does not offer it.
    Refusals(Vec<Job>),
    /// Answered with `Probed`.
    Probe,
    /// Answered with `()` if a trivial kernel builds and runs.
    Canary(Language),
    /// Answered with `Interface`.
    Reflect(Box<Kernel>),
    /// Answered with `Score`.
    Trial(Box<Job>),
    /// Looks into the launch in which a job ended its worker. Answered with `()`.
    Relaunch {
        job: Box<Job>,
        device: Box<Device>,
        settings: Settings,
        result: Box<JobRecord>,
        shape: Box<Shape>,
        aftermath: Aftermath,
    },
    /// Answered with `Checked`.
    Check { job: Box<Job>, device: Box<Device>, settings: Settings },
}

/// What a worker sends: any number of interim results, then one answer.
#[derive(Serialize, Deserialize)]
pub(super) enum Message<T> {
    Interim(Box<JobRecord>),
    Answer(Result<T, InputError>),
}

pub(super) fn encode(message: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// The next line, or `None` when the other side has gone. A line cut short by its death is dropped.
pub(super) fn read_line(from: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    from.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    line.ends_with(b"\n").then_some(line)
}
