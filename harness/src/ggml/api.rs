//! The functions of `libggml-base`, and how its libraries are found and loaded.
#![expect(unsafe_code)]

use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};

use libloading::Library;
use qconform_reference::Scheme;

use crate::stop::Failure;

/// Where builds and installs keep their libraries, seen from the folder that a user names.
const PLACES: [&str; 11] = [
    "",
    "bin",
    "lib",
    "lib64",
    "src",
    "ggml/src",
    "bin/Release",
    "build/bin",
    "build/src",
    "../lib",
    "../bin",
];
/// The types that every ggml has, and that have no decoder by the usual name.
const ALWAYS_THERE: [&str; 5] = ["f32", "f16", "bf16", "i32", "q8_1"];
/// ggml's level for warnings. Errors and their continuations are above it.
const LOG_WARNING: c_int = 3;

/// Any of ggml's objects.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub *mut c_void);

// SAFETY: no object of ggml's belongs to a thread, and a device's are used under its lock.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

#[repr(C)]
pub(super) struct InitParams {
    pub bytes: usize,
    pub memory: Handle,
    pub no_alloc: bool,
}

/// Declares [`Api`] with a field for each function, which is called `ggml_` and the field's name.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            library: Library,
        }

        impl Api {
            fn resolve(library: Library) -> Result<Self, &'static str> {
                // SAFETY: these signatures have been the same since June 2025.
                unsafe {
                    Ok(Self {
                        $($name: symbol(&library, concat!("ggml_", stringify!($name))).ok_or(stringify!($name))?,)*
                        library,
                    })
                }
            }
        }
    };
}

functions! {
    log_set(extern "C" fn(c_int, *const c_char, Handle), Handle);
    type_name(c_int) -> *const c_char;
    type_size(c_int) -> usize;
    blck_size(c_int) -> i64;
    nbytes(Handle) -> usize;
    init(InitParams) -> Handle;
    free(Handle);
    new_tensor_4d(Handle, c_int, i64, i64, i64, i64) -> Handle;
    view_4d(Handle, Handle, i64, i64, i64, i64, usize, usize, usize, usize) -> Handle;
    new_graph_custom(Handle, usize, bool) -> Handle;
    build_forward_expand(Handle, Handle);
    backend_reg_name(Handle) -> *const c_char;
    backend_reg_dev_count(Handle) -> usize;
    backend_reg_dev_get(Handle, usize) -> Handle;
    backend_reg_get_proc_address(Handle, *const c_char) -> Handle;
    backend_dev_name(Handle) -> *const c_char;
    backend_dev_description(Handle) -> *const c_char;
    backend_dev_init(Handle, Handle) -> Handle;
    backend_dev_buffer_type(Handle) -> Handle;
    backend_dev_supports_op(Handle, Handle) -> bool;
    backend_buft_name(Handle) -> *const c_char;
    backend_buft_is_host(Handle) -> bool;
    backend_buft_get_max_size(Handle) -> usize;
    backend_buft_get_alloc_size(Handle, Handle) -> usize;
    backend_buft_alloc_buffer(Handle, usize) -> Handle;
    backend_buffer_get_base(Handle) -> Handle;
    backend_buffer_set_usage(Handle, c_int);
    backend_buffer_reset(Handle);
    backend_buffer_free(Handle);
    backend_tensor_alloc(Handle, Handle, Handle) -> c_int;
    backend_view_init(Handle) -> c_int;
    backend_tensor_set(Handle, *const u8, usize, usize);
    backend_tensor_get(Handle, *mut u8, usize, usize);
    backend_graph_compute(Handle, Handle) -> c_int;
}

/// # Safety
///
/// `T` is the symbol's type, and the library is never unloaded.
pub(super) unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Option<T> {
    // SAFETY: the caller's.
    unsafe { library.get(name).ok().map(|symbol| *symbol) }
}

/// # Safety
///
/// The pointer is null, or to a C string.
pub(super) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

extern "C" fn log(level: c_int, words: *const c_char, _: Handle) {
    if level >= LOG_WARNING {
        // SAFETY: ggml passes a C string.
        eprint!("{}", unsafe { text(words) });
    }
}

impl Api {
    /// Loads the base library of the engine in `folder`. It stays loaded, as its threads may need it.
    pub fn load(folder: &Path) -> Result<&'static Self, Failure> {
        let Some((_, path)) = libraries(folder).into_iter().find(|(name, _)| name == "base") else {
            let has_archive = |place: &&str| {
                ["libggml-base.a", "ggml-base.lib"]
                    .iter()
                    .any(|file| folder.join(place).join(file).exists())
            };
            let remedy = match PLACES.iter().any(has_archive) {
                true => "it is a static build; build it again with -DBUILD_SHARED_LIBS=ON",
                false => {
                    "name the build or install folder of llama.cpp, whisper.cpp or ggml, from June 2025 or later"
                }
            };
            return Err(Failure::Usage(format!(
                "{} has no {DLL_PREFIX}ggml-base.{DLL_EXTENSION}: {remedy}",
                folder.display()
            )));
        };
        let api = Self::resolve(load_library(&path)?).map_err(|name| {
            Failure::Usage(format!("{} has no function `ggml_{name}`; it is older than June 2025, or a fork without ggml's device API", path.display()))
        })?;
        // SAFETY: the callback has the signature that ggml expects.
        unsafe { (api.log_set)(log, Handle::NULL) };
        Ok(Box::leak(Box::new(api)))
    }

    /// # Safety
    ///
    /// `T` is the function's type.
    pub unsafe fn function<T: Copy>(&self, name: &str) -> Option<T> {
        // SAFETY: the caller's.
        unsafe { symbol(&self.library, name) }
    }

    /// `ggml 0.26.0`. Builds from before July 2025 do not tell.
    pub fn version(&self) -> String {
        // SAFETY: `ggml_version` takes nothing and returns a C string.
        let version = unsafe {
            self.function::<unsafe extern "C" fn() -> *const c_char>("ggml_version")
                .map(|version| text(version()))
        };
        format!("ggml {}", version.unwrap_or("of unknown version".to_owned()))
    }

    /// The engine's number for a scheme, or why it has none.
    pub fn type_of(&self, scheme: &Scheme) -> Result<c_int, String> {
        // ggml checks no bounds on a type's number, so an exported decoder must show that it is known.
        let decoder = format!("dequantize_row_{}", scheme.name.replace("_k", "_K"));
        // SAFETY: the function is not called.
        let has_decoder = unsafe { self.function::<Handle>(&decoder) }.is_some();
        if !has_decoder && !ALWAYS_THERE.contains(&scheme.name) {
            return Err("this ggml has no such type".to_owned());
        }
        let id = scheme.ggml_id as c_int;
        // SAFETY: the number is within ggml's table, and its name is a C string.
        let (name, len, bytes) =
            unsafe { (text((self.type_name)(id)), (self.blck_size)(id), (self.type_size)(id)) };
        if name.eq_ignore_ascii_case(scheme.name)
            && (len as usize, bytes) == (scheme.block_len, scheme.block_bytes)
        {
            return Ok(id);
        }
        Err(format!("this fork's type {id} is `{name}`, with {len} elements in {bytes} bytes"))
    }
}

pub(super) fn load_library(path: &Path) -> Result<Library, Failure> {
    // SAFETY: a library's initialisers are code under test, and run in a worker.
    unsafe { Library::new(path.as_os_str()) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Failure::Usage(format!("cannot load {}: {cause}", path.display()))
    })
}

/// The engine's libraries, each by what follows `ggml-` in its name. A back end that is linked, and
/// not loadable, can lie in a folder of its own name.
pub(super) fn libraries(folder: &Path) -> Vec<(String, PathBuf)> {
    let files = |folder: PathBuf| {
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
    };
    let is_own_folder = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ggml-"))
    };
    let named = |path: PathBuf| {
        let file = path.file_name()?.to_str()?;
        let (name, ending) =
            file.strip_prefix("lib").unwrap_or(file).strip_prefix("ggml-")?.split_once(['.'])?;
        // A variant such as `cpu-armv8.2_1` has a dot of its own, and a versioned file has several.
        let is_library = ending.split('.').any(|part| ["so", "dylib", "dll"].contains(&part));
        let own = ending.split('.').take_while(|part| part.contains('_'));
        let name = [name].into_iter().chain(own).collect::<Vec<_>>().join(".");
        Some((name, path.canonicalize().ok().filter(|_| is_library)?))
    };
    let mut found = Vec::new();
    for place in PLACES.map(|place| folder.join(place)) {
        let nested = files(place.clone()).filter(is_own_folder).flat_map(files);
        let mut here: Vec<_> = files(place).chain(nested).filter_map(named).collect();
        here.sort();
        found.extend(here);
    }
    let mut seen = std::collections::BTreeSet::new();
    found.retain(|(name, _)| seen.insert(name.clone()));
    found
}
