//! Runs a C function `(const void *blocks, float *out, int64_t elements)` as a decoder.
//!
//! A library is loaded and called on one thread of its own. So the function need not be reentrant,
//! and if the library turns on flush-to-zero, as fast-math ones do, the reference is not affected.
#![expect(unsafe_code)]

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use super::content::Content;
use super::recent::Recent;
use super::session::{Built, Dispatch, Driver};
use super::slots::Slots;
use super::{Binding, BindingKind, Build, Failure, Home, Interface, Limits, Scalar, ScalarKind};
use crate::job::SubjectSpec;

pub(super) const HOST: Limits =
    Limits { buffer_bytes: 1 << 30, groups: [u32::MAX as u64; 3], subgroup: None, is_gpu: false };

/// As much as a main thread has, which is what C code is tried with.
const STACK_BYTES: usize = 8 << 20;
/// What vector loads and stores may ask of an address.
const ALIGNMENT: usize = 64;

type Decoder = unsafe extern "C" fn(*const c_void, *mut f32, i64);
type Task = Box<dyn FnOnce(&libloading::Library) + Send>;

#[derive(Default)]
pub(super) struct Libraries(Recent<Result<Thread, Failure>>);

impl Driver for Libraries {
    type Code = (Thread, Decoder);
    type Workspace = Slots<Memory>;

    fn limits(&self) -> &Limits {
        &HOST
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Self::Code>, Failure> {
        let SubjectSpec::Library { path, symbol } = build.subject else {
            return Err(Failure::Usage("this backend runs only libraries".into()));
        };
        let thread = self.0.get_or_make(path, || Thread::load(path))?;
        // A scheme's name is in lower case, and ggml's functions end in `_K`.
        let names =
            [Some(symbol.clone()), symbol.strip_suffix("_k").map(|stem| format!("{stem}_K"))];
        let found = thread.run(move |library| {
            // SAFETY: the user vouches for the signature, and the library is never unloaded.
            names.into_iter().flatten().find_map(|name| Some(*unsafe { library.get(name) }.ok()?))
        })?;
        let decoder = found.ok_or_else(|| {
            Failure::Unsupported(format!("{} has no symbol `{symbol}`", path.display()))
        })?;
        let mut interface = host_interface(symbol.clone(), false);
        interface.scalars.push(Scalar {
            name: "elements".into(),
            home: Home::Argument(2),
            offset: 0,
            bytes: 8,
            kind: ScalarKind::Signed,
        });
        Ok(Built { code: (thread, decoder), interface, log: String::new(), notes: Vec::new() })
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure> {
        Ok(Slots::default())
    }

    fn run<'w>(
        &self,
        (thread, decoder): &Self::Code,
        slots: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure> {
        let mut buffers = Memory::prepare(slots, &dispatch.contents)?;
        let [blocks, out] = [0, 1].map(|index| buffers[index].as_mut_ptr().expose_provenance());
        let (decoder, elements) = (*decoder, dispatch.launch.scalars[0].cast_signed());
        // SAFETY: both buffers are borrowed until the call has returned. A function that strays
        // past them and their guards takes down only this worker.
        thread.run(move |_| unsafe { decoder(blocks as _, out as _, elements) })?;
        Ok(buffers.into_iter().map(|buffer| &*buffer).collect())
    }
}

/// The thread that owns a library. It ends when the last handle is dropped.
#[derive(Clone)]
pub(super) struct Thread(mpsc::Sender<Task>);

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

/// The two buffers of a decoder that runs on the host.
pub(super) fn host_interface(entry: String, length_queried: bool) -> Interface {
    let binding = |index, name: &str, element_bytes| Binding {
        index,
        name: name.into(),
        kind: BindingKind::Storage,
        writable: index == 1,
        length_queried,
        min_bytes: element_bytes,
        element_bytes,
    };
    let bindings = vec![binding(0, "blocks", 1), binding(1, "out", 4)];
    Interface { entry, bindings, ..Interface::default() }
}

/// A buffer on the host, with room to align it.
pub(super) struct Memory(Vec<u8>);

impl Memory {
    /// Aligned buffers that hold the contents, each cut to the length that is returned.
    pub fn prepare<'w>(
        slots: &'w mut Slots<Self>,
        contents: &[Content<'_>],
    ) -> Result<Vec<&'w mut [u8]>, Failure> {
        let make = |capacity: usize| {
            let refused =
                |()| Failure::no_memory(format_args!("the host refused {capacity} bytes"));
            bytemuck::try_zeroed_vec(capacity + ALIGNMENT).map(Self).map_err(refused)
        };
        let fill = |(Self(memory), content): (&'w mut Self, &Content<'_>)| {
            let start = memory.as_ptr().align_offset(ALIGNMENT);
            let buffer = &mut memory[start..][..content.returned];
            content.write(0..content.returned, buffer);
            buffer
        };
        Ok(slots
            .assign(contents, HOST.buffer_bytes, 1, make)?
            .into_iter()
            .zip(contents)
            .map(fill)
            .collect())
    }
}
