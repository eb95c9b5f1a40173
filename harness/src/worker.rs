//! Worker processes, seen from the parent. All driver code runs in them, so that a crash or a hang
//! costs one request. A worker is this same program, started again.

mod heartbeat;
mod log;
mod memory;
mod os;
mod protocol;
mod serve;
mod stop;

use std::collections::BTreeMap;
use std::io::{BufReader, Write};
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, iter, mem, process, thread};

use qconform_reports::{Device, Exit};
use serde::de::DeserializeOwned;

use self::heartbeat::Heartbeat;
use self::log::Log;
pub(crate) use self::protocol::Request;
use self::protocol::{ARGUMENTS, GREETING, HEARTBEAT, Message};
pub use self::serve::serve_if_worker;
pub(crate) use self::stop::NoAnswer;
use self::stop::{Cause, Death};
use crate::backend::{Backend, ENVIRONMENT};
use crate::case::Shape;
use crate::clock::{Event, Phase};
use crate::error::{Error, Result};
use crate::ggml;
use crate::input_error::InputError;

use crate::subject::LARGE_BYTES;

/// How often a waiting parent looks at the clock, the worker's memory and Ctrl-C.
const TICK: Duration = Duration::from_millis(50);

/// How long a worker may take to leave. Drivers write their caches as they shut down.
const GRACE: Duration = Duration::from_secs(3);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, Ctrl-C or a request to terminate cancels every request, so that the caller can save
/// what is done. A second one ends the process at once.
pub(crate) fn stop_on_signals() {
    os::keeping_nohup(|| {
        // Without a handler a signal ends the process, and the workers follow it.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                process::exit(Exit::NotJudged.code().into());
            }
        });
    });
}

pub(crate) fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// A worker with the best device of a backend open.
pub(crate) fn on_best_device(backend: Backend) -> Result<(Worker, Device)> {
    let mut worker = Worker::start()?;
    let best = worker.list(backend)?.into_iter().next().unwrap_or_default();
    worker.open(backend, best.index)?;
    Ok((worker, best))
}

/// What a request may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub build: Duration,
    pub launch: Duration,
    /// Bytes of memory, for the worker and the programs that it starts.
    pub memory: u64,
    /// The same with a program that stays, whose runtime alone can take a gigabyte.
    pub served_memory: u64,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        build: Duration::from_secs(180),
        launch: Duration::from_secs(60),
        memory: 1536 << 20,
        served_memory: 6144 << 20,
    };

    /// The limits for a job whose own buffers take `reserved` bytes. Its launches take longer too.
    fn widened(&self, reserved: u64, is_served: bool) -> Self {
        let memory = if is_served { self.served_memory } else { self.memory };
        let factor = u32::try_from(1 + reserved / LARGE_BYTES).unwrap_or(u32::MAX);
        Self {
            build: self.build.saturating_mul(factor),
            launch: self.launch.saturating_mul(factor),
            memory: memory.saturating_add(reserved),
            ..*self
        }
    }

    fn time(&self, phase: Phase) -> Duration {
        match phase {
            Phase::Build => self.build,
            Phase::Launch => self.launch,
            // Our own code can hang too, once a kernel has damaged the heap.
            Phase::Host => self.build.max(Self::DEFAULT.build),
        }
    }
}

/// A running worker. Dropping it ends the process and all that it started.
pub(crate) struct Worker {
    child: Child,
    /// `None` once the process has been told to end.
    requests: Option<ChildStdin>,
    lines: Receiver<Vec<u8>>,
    heartbeat: Heartbeat,
    log: Log,
}

impl Worker {
    pub fn start() -> Result<Self> {
        Self::start_with(&BTreeMap::new())
    }

    /// Starts one with further environment variables.
    pub fn start_with(variables: &BTreeMap<String, String>) -> Result<Self> {
        let program = os::own_program()
            .map_err(|cause| Error::new(format!("cannot find this program's file: {cause}")))?;
        let (heartbeat, file) =
            Heartbeat::create().map_err(Error::io("write to", &env::temp_dir()))?;
        let mut command = Command::new(&program);
        command.env(HEARTBEAT, &file);
        command.args(ARGUMENTS).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let usual = ENVIRONMENT.into_iter().chain(ggml::ENVIRONMENT);
        command.envs(usual.filter(|(name, _)| env::var_os(name).is_none())).envs(variables);
        os::own_group(&mut command);
        let mut child = crate::process::spawn(&mut command)
            .map_err(Error::io("start a worker from", &program))?;

        let mut replies = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            iter::from_fn(|| protocol::read_line(&mut replies))
                .try_for_each(|line| sender.send(line))
        });
        let echo = env::var_os("QCONFORM_WORKER_LOG").is_some();
        let log = Log::follow(child.stderr.take().expect("stderr is piped"), echo);
        let mut worker = Self { requests: child.stdin.take(), child, lines, heartbeat, log };

        // A test harness has its own say before the worker's code is reached.
        let patience = Limits::DEFAULT.launch;
        if iter::from_fn(|| worker.next_line(patience).ok()).any(|line| line == GREETING) {
            return Ok(worker);
        }
        worker.kill();
        Err(Error::new(format!(
            "{} did not start as a worker. A test crate that uses qconform needs the line \
             `qconform::worker!();`, and a program calls `qconform::serve_if_worker()` first.\n{}",
            program.display(),
            worker.log.take()
        )))
    }

    /// The devices of a backend, best first. A refusal says what is missing.
    pub fn list(&mut self, backend: Backend) -> Result<Vec<Device>, NoAnswer> {
        self.ask(&Request::List(backend))
    }

    /// Opens the device that all further requests use.
    pub fn open(&mut self, backend: Backend, index: usize) -> Result<(), NoAnswer> {
        self.ask(&Request::Open(backend, index))
    }

    /// [`Self::call`] with the default limits, for when only the answer matters.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T, NoAnswer> {
        self.call(request, &Limits::DEFAULT, &|| false, &mut |_| {}).map(|(answer, _)| answer)
    }

    /// Sends a request, and returns the answer with what the worker printed meanwhile. After any
    /// [`NoAnswer`] but a refusal the process is gone. `on_event` hears of progress and interim results.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        limits: &Limits,
        cancelled: &dyn Fn() -> bool,
        on_event: &mut dyn FnMut(Event),
    ) -> Result<(T, String), NoAnswer> {
        let line = protocol::encode(request).map_err(|cause| {
            NoAnswer::Refused(InputError::new(
                format!("cannot pass a job to a worker: {cause}"),
                None,
            ))
        })?;
        self.heartbeat.begin(Phase::Host);
        self.heartbeat.set_progress(0.0);
        if let Some(requests) = &mut self.requests {
            // If the worker has died, the end of its replies says so below.
            let _ = requests.write_all(&line);
        }

        let is_served = matches!(request, Request::Check { job, .. } if job.served().is_some());
        let mut state = self.heartbeat.state();
        let (mut heard, mut inspected) = (Instant::now(), Instant::now());
        let cause = loop {
            if is_interrupted() || cancelled() {
                self.kill();
                return Err(NoAnswer::Cancelled);
            }
            match self.next_line(TICK).map(|line| serde_json::from_slice(&line)) {
                Ok(Ok(Message::Answer(answer))) => {
                    let log = self.log.take();
                    return match answer {
                        Ok(answer) => Ok((answer, log)),
                        // A program that ends at once has only its own words to say why.
                        Err(error) if is_served && !log.is_empty() => {
                            let message = format!("{}\nit printed: {log}", error.message);
                            Err(NoAnswer::Refused(InputError { message, ..error }))
                        }
                        Err(error) => Err(NoAnswer::Refused(error)),
                    };
                }
                Ok(Ok(Message::Interim(result))) => on_event(Event::Interim(result)),
                Ok(Err(error)) => break Cause::Garbled(error.to_string()),
                Err(RecvTimeoutError::Disconnected) => break Cause::Ended(self.kill()),
                Err(RecvTimeoutError::Timeout) => {
                    on_event(Event::Progress(self.heartbeat.progress()))
                }
            }
            let limits = limits.widened(self.heartbeat.reserved(), is_served);
            let before = mem::replace(&mut state, self.heartbeat.state());
            if state != before {
                heard = Instant::now();
            } else if heard.elapsed() > limits.time(state.1) {
                break Cause::TimeLimit(limits.time(state.1));
            }
            if inspected.elapsed() >= 2 * TICK {
                inspected = Instant::now();
                if self.memory() > limits.memory {
                    let buffers = self.heartbeat.largest_launch().load(Ordering::SeqCst);
                    break Cause::MemoryLimit { limit: limits.memory, buffers };
                }
            }
        };
        self.kill();
        let cause = if self.heartbeat.has_panicked() { Cause::Panicked } else { cause };
        let (phase, shape) = (self.heartbeat.state().1, self.last_shape());
        Err(NoAnswer::Died(Death { cause, phase, log: self.log.take(), shape }))
    }

    /// The shape of the last launch that it started.
    pub fn last_shape(&self) -> Option<Box<Shape>> {
        self.heartbeat.shape().map(Box::new)
    }

    /// Waits for a line. The lines end when the worker does, even if a program that it started, or
    /// that another thread started at the same moment, has its pipe open.
    fn next_line(&mut self, patience: Duration) -> Result<Vec<u8>, RecvTimeoutError> {
        let deadline = Instant::now() + patience;
        loop {
            // Asked first, so that a last line still has a tick in which to arrive.
            let has_exited = os::has_exited(&mut self.child);
            match self.lines.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if has_exited => {
                    return Err(RecvTimeoutError::Disconnected);
                }
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                outcome => return outcome,
            }
        }
    }

    /// Bytes that the worker and the programs that it started hold; 0 where that cannot be read.
    pub fn memory(&self) -> u64 {
        memory::of_group(self.child.id())
    }

    /// Whether a job has made buffers too large to keep for the next one.
    pub fn has_reserved(&self) -> bool {
        self.heartbeat.reserved() > LARGE_BYTES
    }

    pub fn is_alive(&self) -> bool {
        self.requests.is_some()
    }

    /// Ends the process at once, with all that it started, and returns how it ended.
    pub fn kill(&mut self) -> Option<ExitStatus> {
        // Only before the process is reaped is its number sure to be no one else's.
        let requests = self.requests.take();
        if requests.is_some() {
            os::kill_group(&mut self.child);
        }
        self.reap()
    }

    /// A process that is stuck in a GPU driver can outlast SIGKILL, so this does not wait for ever.
    fn reap(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + GRACE;
        loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => thread::sleep(Duration::from_millis(1)),
                status => return status.ok().flatten(),
            }
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.requests.take().is_some() {
            // The worker leaves when its requests end, and its replies end when it has left.
            let _ = self.next_line(GRACE);
            os::kill_group(&mut self.child);
            self.reap();
        }
    }
}
