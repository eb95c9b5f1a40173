//! The inside of a worker: it answers requests until its parent goes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::{env, process, thread};

use serde::Serialize;

use super::heartbeat::Heartbeat;
use super::protocol::{self, ARGUMENTS, END_OF_LOG, GREETING, HEARTBEAT, Message, Request};
use super::{GRACE, os};
use crate::backend::{self, Build, Device, Interface, Number, lacking_constant};
use crate::checker;
use crate::clock::{Event, Phase};
use crate::ggml;
use crate::input_error::InputError;
use crate::probe::{self, canary};
use crate::source::{Kernel, Source};
use crate::subject::{OpenDevice, engine_refusal};
use crate::sync::lock;
use crate::trial;

/// The exit code of a worker whose own code panicked.
const PANICKED: i32 = 101;

/// Shader compilers recurse deeply, and a test thread's stack is small.
const STACK_BYTES: usize = 32 << 20;

/// Whether a request has been read and not yet answered.
static BUSY: AtomicBool = AtomicBool::new(false);

/// Turns this process into a worker, and never returns, if qconform started it as one.
///
/// Kernels run in copies of the current program, so that their crashes stay apart. A program that
/// runs a [`Check`](crate::Check) calls this first in `main`. Tests use [`worker!`](crate::worker!).
pub fn serve_if_worker() {
    if !env::args_os().skip(1).eq(ARGUMENTS) {
        return;
    }
    let started = os::take_standard_streams().and_then(|(requests, replies)| {
        os::forbid_core_dumps();
        let requests = listen(requests);
        let heartbeat = Heartbeat::open(env::var_os(HEARTBEAT).unwrap_or_default().as_ref())?;
        let heartbeat: &'static Heartbeat = Box::leak(Box::new(heartbeat));

        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            heartbeat.set_panicked(true);
            print(panic);
        }));
        let replies = Mutex::new(replies);
        let serve = move || Server { replies, heartbeat, open: None }.serve(&requests);
        thread::Builder::new().stack_size(STACK_BYTES).spawn(serve)
    });
    match started.map(thread::JoinHandle::join) {
        Ok(Ok(())) => process::exit(0),
        Ok(Err(_)) => process::exit(PANICKED),
        Err(cause) => {
            eprintln!("cannot start a worker: {cause}");
            process::exit(1)
        }
    }
}

/// Reads requests on a thread of its own, which sees the parent die even while a kernel hangs.
fn listen(requests: File) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let mut requests = BufReader::new(requests);
        while let Some(line) = protocol::read_line(&mut requests) {
            BUSY.store(true, Ordering::SeqCst);
            let _ = sender.send(line);
        }
        if !BUSY.load(Ordering::SeqCst) {
            drop(sender);
            thread::sleep(GRACE);
        }
        os::kill_own_group()
    });
    receiver
}

struct Server {
    replies: Mutex<File>,
    heartbeat: &'static Heartbeat,
    open: Option<OpenDevice>,
}

impl Server {
    fn serve(mut self, requests: &Receiver<Vec<u8>>) {
        write(&self.replies, &[b"\n", GREETING].concat());
        for line in requests {
            match serde_json::from_slice(&line) {
                Ok(request) => {
                    // Unwinding further would close a device that is in an unknown state.
                    if panic::catch_unwind(AssertUnwindSafe(|| self.handle(request))).is_err() {
                        process::exit(PANICKED);
                    }
                }
                Err(cause) => {
                    self.answer::<()>(Err(refusal(format!("a worker cannot read this: {cause}"))));
                }
            }
        }
    }

    fn handle(&mut self, request: Request) {
        let (replies, heartbeat) = (&self.replies, self.heartbeat);
        let on_event = |event| match event {
            Event::Begin(phase) => heartbeat.begin(phase),
            Event::Progress(fraction) => heartbeat.set_progress(fraction),
            Event::Reserve(bytes) => heartbeat.reserve(bytes),
            Event::Allocate(bytes) => {
                _ = heartbeat.largest_launch().fetch_max(bytes, Ordering::SeqCst)
            }
            Event::Shape(shape) => heartbeat.set_shape(*shape),
            Event::Interim(result) => send(replies, &Message::<()>::Interim(result)),
        };
        match (request, &self.open) {
            (Request::List(backend), _) => self.answer(backend::list(backend).map_err(refusal)),
            (Request::Open(backend, index), _) => {
                let opened = backend::open(backend, index).map_err(refusal);
                let answer =
                    opened.map(|device| self.open = Some(OpenDevice::Backend(backend, device)));
                self.answer(answer);
            }
            (Request::Check { job, device: record, settings }, open) => {
                // The cores are shared out among workers. Only the first job's call has an effect.
                let _ =
                    rayon::ThreadPoolBuilder::new().num_threads(settings.threads).build_global();

                self.answer(checker::check(&job, open.as_ref(), &record, &settings, &on_event));
            }
            (
                Request::Relaunch { job, device: record, settings, result, shape, aftermath },
                open,
            ) => {
                let has_crashed = checker::relaunch(
                    &job,
                    open.as_ref(),
                    &record,
                    &settings,
                    *result,
                    (*shape, aftermath),
                    &on_event,
                );
                self.answer(Ok(has_crashed));
            }
            (Request::Trial(job), open) => {
                self.answer(Ok(trial::score(&job, open.as_ref(), &on_event)))
            }
            (Request::ListEngine(folder), _) => self.answer(ggml::list(&folder).map_err(refusal)),
            (Request::OpenEngine(folder, device), _) => {
                let opened = ggml::open(&folder, &device).map_err(refusal);
                let answer = opened.map(|device| self.open = Some(OpenDevice::Engine(device)));
                self.answer(answer);
            }
            (Request::Refusals(jobs), Some(OpenDevice::Engine(device))) => {
                let refusals = jobs.iter().map(|job| engine_refusal(device, job));
                self.answer(Ok(Vec::from_iter(refusals)));
            }
            (Request::Probe, Some(OpenDevice::Backend(backend, device))) => {
                self.answer(probe::run(&**device, *backend).map_err(refusal));
            }
            (Request::Canary(language), Some(OpenDevice::Backend(_, device))) => {
                heartbeat.begin(Phase::Build);
                let on_built = || heartbeat.begin(Phase::Launch);
                self.answer(canary::run(&**device, language, on_built).map_err(refusal));
            }
            (Request::Reflect(kernel), Some(OpenDevice::Backend(_, device))) => {
                heartbeat.begin(Phase::Build);
                self.answer(reflect(&kernel, &**device));
            }
            _ => self.answer::<()>(Err(refusal("no such device is open"))),
        }
    }

    fn answer<T: Serialize>(&self, answer: Result<T, InputError>) {
        self.heartbeat.set_panicked(false);
        os::flush_streams();
        let _ = io::stderr().write_all(&[b"\n", END_OF_LOG].concat());
        BUSY.store(false, Ordering::SeqCst);
        send(&self.replies, &Message::Answer(answer));
    }
}

fn send<T: Serialize>(replies: &Mutex<File>, message: &Message<T>) {
    write(replies, &protocol::encode(message).expect("answers hold only text and numbers"));
}

fn write(replies: &Mutex<File>, bytes: &[u8]) {
    if lock(replies).write_all(bytes).is_err() {
        os::kill_own_group();
    }
}

fn reflect(kernel: &Kernel, device: &dyn Device) -> Result<Interface, InputError> {
    let source = Source::load(kernel).map_err(refusal)?;
    let mut build = Build { kernel, source: &source, spec: BTreeMap::new() };
    loop {
        let built = device.build(&build);
        let lacking = built.as_ref().err().and_then(lacking_constant);
        // Any value will do for a look at the interface.
        if lacking.is_none_or(|name| build.spec.insert(name.to_owned(), Number::Int(1)).is_some()) {
            return Ok(built.map_err(refusal)?.interface().clone());
        }
    }
}

fn refusal(why: impl ToString) -> InputError {
    InputError::new(why.to_string(), None)
}
