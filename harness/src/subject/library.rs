//! A C function `(const void *blocks, float *out, int64_t elements)` as a decoder.
//!
//! A library is loaded and called on one thread of its own. So the function need not be reentrant,
//! and if the library turns on flush-to-zero, as fast-math ones do, the reference is not affected.
#![expect(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, mpsc};

use super::function::HostFunction;
use super::{BuiltSubject, Layout};
use crate::clock::Clock;
use crate::op::Contract;
use crate::stop::{Failure, Stop};
use crate::sync::lock;

/// As much as a main thread has, which is what C code is tried with.
const STACK_BYTES: usize = 8 << 20;

type Decoder = unsafe extern "C" fn(*const c_void, *mut f32, i64);
type Task = Box<dyn FnOnce(&libloading::Library) + Send>;

/// The libraries that this worker has loaded.
static LOADED: Mutex<BTreeMap<PathBuf, Result<Thread, Failure>>> = Mutex::new(BTreeMap::new());

pub(super) fn build<'a>(
    path: &Path,
    symbol: &'a str,
    contract: Contract,
    clock: &'a Clock<'a>,
) -> Result<BuiltSubject<'a>, Stop> {
    let (thread, decoder) = clock.build(|| find(path, symbol))?;
    let block_len = contract.scheme.block_len;
    let function = Box::new(move |layout: &Layout, buffers: &mut [&mut [u8]]| {
        let [blocks, out] = [0, 1].map(|index| buffers[index].as_mut_ptr().expose_provenance());
        let elements = (layout.shape.blocks() * block_len) as i64;
        // SAFETY: both buffers are borrowed until the call has returned. A function that strays
        // past them and their guards takes down only this worker.
        thread.run(move |_| unsafe { decoder(blocks as _, out as _, elements) })
    });
    Ok(HostFunction { entry: symbol, function, starts_program: false, clock }
        .into_subject(contract))
}

fn find(path: &Path, symbol: &str) -> Result<(Thread, Decoder), Failure> {
    let thread =
        lock(&LOADED).entry(path.to_owned()).or_insert_with(|| Thread::load(path)).clone()?;
    // A scheme's name is in lower case, and ggml's functions end in `_K`.
    let names =
        [Some(symbol.to_owned()), symbol.strip_suffix("_k").map(|stem| format!("{stem}_K"))];
    let found = thread.run(move |library| {
        // SAFETY: the user vouches for the signature, and the library is never unloaded.
        names.into_iter().flatten().find_map(|name| Some(*unsafe { library.get(name) }.ok()?))
    })?;
    let decoder = found.ok_or_else(|| {
        Failure::Unsupported(format!("{} has no symbol `{symbol}`", path.display()))
    })?;
    Ok((thread, decoder))
}

/// The thread that owns a library.
#[derive(Clone)]
struct Thread(mpsc::Sender<Task>);

impl Thread {
    fn load(path: &Path) -> Result<Self, Failure> {
        // The system's loader would not look for a bare file name in the current folder.
        let file = path.canonicalize().unwrap_or_else(|_| PathBuf::from(path));
        let (tasks, inbox) = mpsc::channel::<Task>();
        let (refuse, refusal) = mpsc::channel();
        // SAFETY: a library's initialisers are code under test, like the function itself.
        let serve = move || match unsafe { libloading::Library::new(file.as_os_str()) } {
            Ok(library) => {
                drop(refuse);
                inbox.into_iter().for_each(|task| task(&library));
                // Runtimes such as OpenMP's leave threads behind that still need their code.
                std::mem::forget(library);
            }
            Err(error) => {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                refuse.send(cause.to_string()).ok();
            }
        };
        let failed = |cause| Failure::Usage(format!("cannot load {}: {cause}", path.display()));
        let started = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
        started.map_err(|error| failed(error.to_string()))?;
        refusal.recv().map_or(Ok(Self(tasks)), |cause| Err(failed(cause)))
    }

    fn run<T: Send + 'static>(
        &self,
        task: impl FnOnce(&libloading::Library) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let (reply, answer) = mpsc::channel();
        self.0.send(Box::new(move |library| drop(reply.send(task(library))))).ok();
        answer.recv().map_err(|_| Failure::Crashed("the library ended its thread".into()))
    }
}
