//! The functions of CUDA's driver API, and what its errors mean.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::LazyLock;
use std::{fmt, ptr};

use libloading::Library;

use crate::stop::Failure;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

// Attributes of a device.
pub(super) const MOST_THREADS: [c_int; 3] = [2, 3, 4];
pub(super) const MOST_BLOCKS: [c_int; 3] = [5, 6, 7];
pub(super) const WARP_SIZE: c_int = 10;
pub(super) const MAJOR: c_int = 75;
pub(super) const MINOR: c_int = 76;
pub(super) const MOST_SHARED_BYTES: c_int = 97;
// Attributes of a function.
pub(super) const FUNCTION_THREADS: c_int = 0;
pub(super) const FUNCTION_SHARED: c_int = 1;
pub(super) const FUNCTION_DYNAMIC_SHARED: c_int = 8;
// Options for loading a module.
pub(super) const JIT_ERROR_LOG: c_int = 5;
pub(super) const JIT_ERROR_LOG_BYTES: c_int = 6;
/// A stream that does not wait for the default one.
pub(super) const NON_BLOCKING: c_uint = 1;
/// A thread that waits for the device lets other threads have its core.
const YIELD: c_uint = 2;

/// Any of the driver's or NVRTC's objects. None of them belongs to a thread.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Handle(usize);

impl Handle {
    pub const NULL: Self = Self(0);
}

/// A place in the device's memory.
pub(super) type Address = u64;

/// Declares a structure with a field for each of a library's functions.
macro_rules! functions {
    ($table:ident -> $status:ty { $($name:ident($($argument:ty),*);)* }) => {
        #[expect(non_snake_case)]
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $status,)*
            _library: Library,
        }

        impl $table {
            /// Fails with the name of a function that the library lacks.
            fn resolve(library: Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: NVIDIA gives a function a new name when it changes its signature.
                    $($name: *unsafe { library.get(stringify!($name)) }.or(Err(stringify!($name)))?,)*
                    _library: library,
                })
            }
        }
    };
}
pub(super) use functions;

functions! {
    Api -> Status {
        cuInit(c_uint);
        cuGetErrorName(c_int, &mut *const c_char);
        cuGetErrorString(c_int, &mut *const c_char);
        cuDriverGetVersion(&mut c_int);
        cuDeviceGetCount(&mut c_int);
        cuDeviceGet(&mut c_int, c_int);
        cuDeviceGetName(*mut u8, c_int, c_int);
        cuDeviceGetAttribute(&mut c_int, c_int, c_int);
        cuDeviceTotalMem_v2(&mut usize, c_int);
        cuDevicePrimaryCtxSetFlags_v2(c_int, c_uint);
        cuDevicePrimaryCtxRetain(&mut Handle, c_int);
        cuCtxSetCurrent(Handle);
        cuModuleLoadDataEx(&mut Handle, *const u8, c_uint, &[c_int; 2], &mut [usize; 2]);
        cuModuleUnload(Handle);
        cuModuleGetFunction(&mut Handle, Handle, *const c_char);
        cuFuncGetAttribute(&mut c_int, c_int, Handle);
        cuFuncSetAttribute(Handle, c_int, c_int);
        cuStreamCreate(&mut Handle, c_uint);
        cuStreamSynchronize(Handle);
        cuStreamDestroy_v2(Handle);
        cuMemAlloc_v2(&mut Address, usize);
        cuMemFree_v2(Address);
        cuMemAllocHost_v2(&mut *mut u8, usize);
        cuMemFreeHost(*mut u8);
        cuMemsetD32Async(Address, c_uint, usize, Handle);
        cuMemcpyHtoDAsync_v2(Address, *const u8, usize, Handle);
        cuMemcpyDtoHAsync_v2(*mut u8, Address, usize, Handle);
        cuLaunchKernel(
            Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *const *const u8, Handle
        );
    }
}

impl Api {
    /// The driver, or why it cannot be used. It stays loaded.
    pub fn get() -> Result<&'static Self, String> {
        static API: LazyLock<Result<Api, String>> = LazyLock::new(|| {
            // SAFETY: loading it runs only the driver's own start-up code.
            let library = unsafe { Library::new(LIBRARY) }
                .map_err(|_| format!("the CUDA driver, {LIBRARY}, cannot be loaded"))?;
            Api::resolve(library)
                .map_err(|name| format!("the CUDA driver is too old, and lacks {name}"))
        });
        API.as_ref().map_err(String::clone)
    }
}

/// A device's primary context. It lasts as long as the worker.
#[derive(Clone, Copy)]
pub(super) struct Context {
    api: &'static Api,
    handle: Handle,
}

impl Context {
    pub fn primary(api: &'static Api, device: c_int) -> Result<Self, Error> {
        let mut handle = Handle::NULL;
        // SAFETY: the device is the driver's own number, and `handle` outlives the call.
        unsafe {
            (api.cuDevicePrimaryCtxSetFlags_v2)(device, YIELD).check()?;
            (api.cuDevicePrimaryCtxRetain)(&mut handle, device).check()?;
        }
        Ok(Self { api, handle })
    }

    /// Makes it the context of this thread's further calls.
    pub fn enter(self) -> Result<&'static Api, Error> {
        // SAFETY: the context is never released.
        unsafe { (self.api.cuCtxSetCurrent)(self.handle) }.check().map(|()| self.api)
    }

    /// Frees an object. That fails only after a kernel's fault, which its launch has reported.
    pub fn release(self, free: impl FnOnce(&Api) -> Status) {
        self.enter().and_then(|api| free(api).check()).ok();
    }
}

/// What a function of the driver returns.
#[must_use]
#[repr(transparent)]
pub(super) struct Status(c_int);

impl Status {
    pub fn check(self) -> Result<(), Error> {
        if self.0 == 0 { Ok(()) } else { Err(Error(self.0)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Error(pub c_int);

impl Error {
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const INVALID_IMAGE: Self = Self(200);
    pub const NO_BINARY_FOR_GPU: Self = Self(209);
    pub const INVALID_PTX: Self = Self(218);
    pub const UNSUPPORTED_PTX_VERSION: Self = Self(222);
    pub const LAUNCH_OUT_OF_RESOURCES: Self = Self(701);
    pub const INVALID_CLUSTER_SIZE: Self = Self(912);

    /// Whether a running kernel caused it: by an illegal or misaligned address, an illegal
    /// instruction, an assertion, a trap, its stack, or outlasting a desktop's limit.
    fn is_a_kernels(self) -> bool {
        matches!(self.0, 700 | 702 | 710 | 714..=719)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut name, mut meaning) = (ptr::null(), ptr::null());
        // SAFETY: each call that succeeds gives a C string that the driver keeps.
        let words = Api::get().ok().and_then(|api| unsafe {
            (api.cuGetErrorName)(self.0, &mut name).check().ok()?;
            (api.cuGetErrorString)(self.0, &mut meaning).check().ok()?;
            Some([name, meaning].map(|words| CStr::from_ptr(words).to_string_lossy()))
        });
        match words {
            Some([name, meaning]) => write!(f, "{name}: {meaning}"),
            None => write!(f, "error {}", self.0),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let reported = format!("CUDA reported {error}");
        match error {
            Error::OUT_OF_MEMORY => Self::no_memory(reported),
            _ if error.is_a_kernels() => Self::Crashed(reported),
            // Such as a memory chip's error, or a GPU that another program holds alone.
            _ => Self::Usage(format!("{reported}; check the GPU with nvidia-smi")),
        }
    }
}
