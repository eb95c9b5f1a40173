//! Finds NVRTC, NVIDIA's compiler as a library, and calls it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, ptr};

use libloading::Library;

use super::api::{Handle, functions};
use super::text;
use crate::stop::Failure;

/// Where toolkits, conda's environments, NVIDIA's wheels and Debian keep the library, seen from
/// the toolkit's folder.
const PLACES: [&str; 6] =
    ["lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "bin/x64", "bin"];
/// How the names of the compiler and of the library with its built-in header start.
const FILES: [&str; 2] = if cfg!(windows) {
    ["nvrtc64_", "nvrtc-builtins64_"]
} else {
    ["libnvrtc.so.", "libnvrtc-builtins.so."]
};

const INVALID_OPTION: c_int = 5;
const COMPILATION: c_int = 6;

type Names = *const *const c_char;

functions! {
    Functions -> c_int {
        nvrtcVersion(&mut c_int, &mut c_int);
        nvrtcCreateProgram(&mut Handle, *const c_char, *const c_char, c_int, Names, Names);
        nvrtcDestroyProgram(&mut Handle);
        nvrtcAddNameExpression(Handle, *const c_char);
        nvrtcGetLoweredName(Handle, *const c_char, &mut *const c_char);
        nvrtcCompileProgram(Handle, c_int, Names);
        nvrtcGetProgramLogSize(Handle, &mut usize);
        nvrtcGetProgramLog(Handle, *mut u8);
        nvrtcGetPTXSize(Handle, &mut usize);
        nvrtcGetPTX(Handle, *mut u8);
        nvrtcGetCUBINSize(Handle, &mut usize);
        nvrtcGetCUBIN(Handle, *mut u8);
    }
}

pub(super) struct Nvrtc {
    functions: Functions,
    pub file: PathBuf,
    /// The compiler opens this by its bare name, which in a wheel finds it only if it is loaded.
    _builtins: Library,
}

/// What to compile.
pub(super) struct Input<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// Names and texts, which are found before the toolkit's headers.
    pub headers: &'a [(&'a str, &'a str)],
    pub options: &'a [String],
    /// A kernel as C++ would name it, such as `dequant<float>`.
    pub name_expression: Option<&'a str>,
}

pub(super) struct Output {
    pub log: String,
    pub ptx: String,
    /// Machine code. There is none for a virtual architecture.
    pub cubin: Vec<u8>,
    /// The symbol that the name expression stands for.
    pub symbol: Option<String>,
}

/// The compiler's name and version, or that it is missing.
pub(in crate::backend) fn version() -> String {
    let Ok(nvrtc) = Nvrtc::get() else { return "none: NVRTC is missing, so only PTX runs".into() };
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both outlive the call.
    unsafe { (nvrtc.functions.nvrtcVersion)(&mut major, &mut minor) };
    format!("NVRTC {major}.{minor}")
}

/// The folder of the toolkit that the user has chosen, or else the usual one.
fn toolkit() -> PathBuf {
    let chosen = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os);
    let of_nvcc = || Some(which::which("nvcc").ok()?.parent()?.parent()?.to_owned());
    let chosen = chosen.map(PathBuf::from).find(|folder| !folder.as_os_str().is_empty());
    chosen.or_else(of_nvcc).unwrap_or_else(|| "/usr/local/cuda".into())
}

/// Of a folder's files whose names start so, the one whose name is shortest.
fn file_starting(folder: &Path, start: &str) -> Option<PathBuf> {
    let names =
        fs::read_dir(folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let name =
        names.filter(|name| name.starts_with(start)).min_by_key(|name| (name.len(), name.clone()));
    folder.join(name?).canonicalize().ok()
}

impl Nvrtc {
    /// The compiler of this machine's toolkit. It stays loaded.
    pub fn get() -> Result<&'static Self, Failure> {
        static NVRTC: LazyLock<Result<Nvrtc, Failure>> = LazyLock::new(|| Nvrtc::load(&toolkit()));
        NVRTC.as_ref().map_err(Failure::clone)
    }

    pub fn load(toolkit: &Path) -> Result<Self, Failure> {
        let unusable = |why: String| {
            Failure::Usage(format!(
                "CUDA is compiled by NVRTC, {why}; install the CUDA toolkit, or NVIDIA's Python \
                 package nvidia-cuda-nvrtc, and set CUDA_HOME to the folder that holds its `lib`"
            ))
        };
        let [file, builtins] = FILES.map(|start| {
            let file = PLACES.iter().find_map(|place| file_starting(&toolkit.join(place), start));
            file.ok_or_else(|| unusable(format!("which is not in {}", toolkit.display())))
        });
        let open = |file: &Path| {
            // SAFETY: loading it runs only NVRTC's own start-up code.
            unsafe { Library::new(file) }
                .map_err(|_| unusable(format!("and {} cannot be loaded", file.display())))
        };
        let (file, _builtins) = (file?, open(&builtins?)?);
        let functions = Functions::resolve(open(&file)?).map_err(|name| {
            unusable(format!("and {} is too old to have {name}", file.display()))
        })?;
        Ok(Self { functions, file, _builtins })
    }

    /// The folders of the toolkit's headers, whether or not they are installed.
    pub fn include_folders(&self) -> Vec<PathBuf> {
        let beside = self.file.ancestors().skip(2).take(2).map(|folder| folder.join("include"));
        let folder = beside.into_iter().find(|folder| folder.join("cuda_fp16.h").is_file());
        folder.map(|folder| vec![folder.join("cccl"), folder]).unwrap_or_default()
    }

    /// An error in the source is `Failure::Build`, with the log as NVRTC gave it.
    pub fn compile(&self, input: &Input<'_>) -> Result<Output, Failure> {
        let c_string = |text: &str| {
            CString::new(text).map_err(|_| Failure::Build("the source holds a zero byte".into()))
        };
        let all = |texts: Vec<&str>| texts.into_iter().map(c_string).collect::<Result<Vec<_>, _>>();
        let pointers = |texts: &[CString]| Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
        let (names, headers) = input.headers.iter().copied().unzip();
        let (names, headers) = (all(names)?, all(headers)?);
        let options = all(input.options.iter().map(String::as_str).collect())?;
        let (name, source) = (c_string(input.name)?, c_string(input.text)?);
        let expression = input.name_expression.map(c_string).transpose()?;

        let functions = &self.functions;
        let mut program = Program { functions, handle: Handle::NULL };
        // SAFETY: every string ends in a zero, and every list has the length that is given.
        let status = unsafe {
            checked((functions.nvrtcCreateProgram)(
                &mut program.handle,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as c_int,
                pointers(&headers).as_ptr(),
                pointers(&names).as_ptr(),
            ))?;
            if let Some(expression) = &expression {
                checked((functions.nvrtcAddNameExpression)(program.handle, expression.as_ptr()))?;
            }
            let count = options.len() as c_int;
            (functions.nvrtcCompileProgram)(program.handle, count, pointers(&options).as_ptr())
        };
        let log =
            text(&program.read(functions.nvrtcGetProgramLogSize, functions.nvrtcGetProgramLog)?);
        match status {
            COMPILATION => return Err(Failure::Build(log)),
            INVALID_OPTION => return Err(Failure::Usage(log.trim().into())),
            _ => checked(status).map_err(|why| Failure::Usage(format!("{why}\n{log}")))?,
        }
        Ok(Output {
            log,
            ptx: text(&program.read(functions.nvrtcGetPTXSize, functions.nvrtcGetPTX)?),
            cubin: program.read(functions.nvrtcGetCUBINSize, functions.nvrtcGetCUBIN)?,
            symbol: expression.map(|expression| program.symbol(&expression)).transpose()?,
        })
    }
}

fn checked(status: c_int) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        _ => Err(Failure::Usage(format!("NVRTC failed with error {status}; try another version"))),
    }
}

struct Program<'a> {
    functions: &'a Functions,
    handle: Handle,
}

impl Program<'_> {
    /// One of the results, by the functions that give its size and its bytes.
    fn read(
        &self,
        size: unsafe extern "C" fn(Handle, &mut usize) -> c_int,
        get: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Result<Vec<u8>, Failure> {
        let mut length = 0;
        // SAFETY: the buffer has the size that NVRTC asks for.
        unsafe {
            checked(size(self.handle, &mut length))?;
            let mut bytes = vec![0; length];
            if length > 0 {
                checked(get(self.handle, bytes.as_mut_ptr()))?;
            }
            Ok(bytes)
        }
    }

    fn symbol(&self, expression: &CStr) -> Result<String, Failure> {
        let mut symbol = ptr::null();
        // SAFETY: on success it is a C string that lives as long as the program.
        unsafe {
            checked((self.functions.nvrtcGetLoweredName)(
                self.handle,
                expression.as_ptr(),
                &mut symbol,
            ))?;
            Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
        }
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is not used again. NVRTC refuses one that was never made.
        unsafe { (self.functions.nvrtcDestroyProgram)(&mut self.handle) };
    }
}
