//! The CUDA backend. The driver and the compiler, NVRTC, are loaded at run time.
#![expect(unsafe_code)]

mod api;
mod compile;
mod debug_info;
mod declaration;
mod launch;
mod nvrtc;
mod ptx;
mod signature;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, CString, c_int};
use std::sync::Arc;

use qconform_reports::DeviceKind;

use self::api::{Api, Context, Error, Handle};
use self::compile::Compiled;
pub(super) use self::nvrtc::version as compiler;
use self::signature::Arguments;
use super::devices::{About, Found, Missing};
use super::recent::Recent;
use super::session::{Built, Dispatch, Driver, check_subgroup};
use super::{Build, Failure, Limits, log, yes_or_no};

/// The first compute capability with `dp4a`.
const FIRST_WITH_DOT_PRODUCTS: u32 = 61;
const JIT_LOG_BYTES: usize = 16 << 10;

/// A device, by the driver's number for it.
#[derive(Clone, Copy)]
pub(super) struct Card {
    api: &'static Api,
    number: c_int,
}

pub(super) fn find() -> Result<Vec<Found<Card>>, Missing> {
    let api = Api::get().map_err(|what| Missing { what, remedy: "NVIDIA's driver" })?;
    let list = || {
        let mut count = 0;
        // SAFETY: no flags are defined, and `count` outlives the call.
        unsafe {
            (api.cuInit)(0).check()?;
            (api.cuDeviceGetCount)(&mut count).check()?;
        }
        (0..count).map(|ordinal| describe(api, ordinal)).collect::<Result<Vec<_>, Error>>()
    };
    let what = match list() {
        Ok(found) if !found.is_empty() => return Ok(found),
        Ok(_) => "the CUDA driver offers no device".to_owned(),
        Err(error) => format!("the CUDA driver offers no device ({error})"),
    };
    Err(Missing { what, remedy: "an NVIDIA GPU and its driver, or check CUDA_VISIBLE_DEVICES" })
}

fn describe(api: &'static Api, ordinal: c_int) -> Result<Found<Card>, Error> {
    let (mut number, mut version, mut name) = (0, 0, [0_u8; 256]);
    // SAFETY: each pointer leads to as much as the call writes, and the name keeps its last zero.
    unsafe {
        (api.cuDeviceGet)(&mut number, ordinal).check()?;
        (api.cuDriverGetVersion)(&mut version).check()?;
        (api.cuDeviceGetName)(name.as_mut_ptr(), name.len() as c_int - 1, number).check()?;
    }
    let about = About {
        name: text(&name),
        kind: DeviceKind::Gpu,
        driver: format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
        compiler: String::new(),
    };
    Ok(Found { about, identity: ordinal.to_string(), handle: Card { api, number } })
}

/// What a C function has written into a buffer.
fn text(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer).unwrap_or_default().to_string_lossy().into_owned()
}

impl Card {
    fn attribute(self, attribute: c_int) -> Result<u32, Error> {
        let mut value = 0;
        // SAFETY: `value` outlives the call.
        unsafe { (self.api.cuDeviceGetAttribute)(&mut value, attribute, self.number).check()? };
        Ok(value as u32)
    }

    fn along_each_axis(self, attributes: [c_int; 3]) -> Result<[u64; 3], Error> {
        let [x, y, z] = attributes.map(|attribute| self.attribute(attribute).map(u64::from));
        Ok([x?, y?, z?])
    }
}

pub(super) struct Cuda {
    /// Whole files, which their entry points share.
    loaded: Recent<Result<Arc<Module>, Failure>>,
    context: Context,
    /// The compute capability, such as 90 for 9.0.
    architecture: u32,
    limits: Limits,
    most_per_axis: [u64; 3],
}

/// A file's kernels on the device.
struct Module {
    compiled: Compiled,
    context: Context,
    handle: Handle,
}

pub(super) struct Entry {
    function: Handle,
    arguments: Arguments,
    most_threads: u64,
    /// The shared memory that the kernel's own variables leave for a launch to ask for.
    free_shared_bytes: u64,
    /// The function lives as long as this does.
    _module: Arc<Module>,
}

impl Cuda {
    pub fn open(card: Card) -> Result<Self, Failure> {
        let (major, minor) = (card.attribute(api::MAJOR)?, card.attribute(api::MINOR)?);
        let (architecture, warp) = (major * 10 + minor, card.attribute(api::WARP_SIZE)?);
        let shared_bytes = card.attribute(api::MOST_SHARED_BYTES)?;
        let mut memory = 0;
        // SAFETY: `memory` outlives the call.
        unsafe { (card.api.cuDeviceTotalMem_v2)(&mut memory, card.number).check()? };
        let limits = Limits {
            buffer_bytes: memory as u64 / 4 * 4,
            groups: card.along_each_axis(api::MOST_BLOCKS)?,
            subgroup: Some(warp),
            is_gpu: true,
            image_pixels: 0,
            dynamic_workgroup_bytes: Some(shared_bytes as usize),
            abilities: vec![
                ("compute capability", format!("{major}.{minor}")),
                ("subgroup sizes", warp.to_string()),
                ("integer dot products", yes_or_no(architecture >= FIRST_WITH_DOT_PRODUCTS)),
                ("shared memory", format!("up to {shared_bytes} bytes")),
            ],
        };
        Ok(Self {
            loaded: Recent::default(),
            context: Context::primary(card.api, card.number)?,
            architecture,
            limits,
            most_per_axis: card.along_each_axis(api::MOST_THREADS)?,
        })
    }

    fn load(&self, build: &Build<'_>) -> Result<Arc<Module>, Failure> {
        let (compiled, mut image) = compile::file(build, &format!("sm_{}", self.architecture))?;
        // PTX is read as a C string.
        image.push(0);
        let (api, mut handle) = (self.context.enter()?, Handle::NULL);
        let mut jit_log = vec![0_u8; JIT_LOG_BYTES];
        let options = [api::JIT_ERROR_LOG, api::JIT_ERROR_LOG_BYTES];
        let mut values = [jit_log.as_mut_ptr().expose_provenance(), jit_log.len() - 1];
        // SAFETY: the image is NVRTC's or ends in a zero, and the log has the size that is given.
        let status = unsafe {
            (api.cuModuleLoadDataEx)(&mut handle, image.as_ptr(), 2, &options, &mut values)
        };
        status.check().map_err(|error| ptx::refusal(error, &text(&jit_log), build.source))?;
        Ok(Arc::new(Module { compiled, context: self.context, handle }))
    }
}

impl Driver for Cuda {
    type Code = Entry;
    type Workspace = launch::Workspace;

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Entry>, Failure> {
        let Build { kernel, source, .. } = build;
        check_subgroup(kernel, self.limits.subgroup)?;
        let settings = (&kernel.defines, &kernel.options, compile::name_expression(kernel));
        let key = (build.text()?, &source.files, &source.lines, settings);
        let module = self.loaded.get_or_make(&key, || self.load(build))?;
        let signature = module.compiled.choose(kernel)?;
        let (interface, arguments) = signature.reflect(kernel.parameters.as_deref())?;

        let symbol = CString::new(&*signature.symbol).expect("a symbol is one word");
        let (api, mut function) = (self.context.enter()?, Handle::NULL);
        let (mut most_threads, mut own_bytes) = (0, 0);
        // SAFETY: the module is loaded, and the results outlive the calls.
        let free_bytes = unsafe {
            (api.cuModuleGetFunction)(&mut function, module.handle, symbol.as_ptr()).check()?;
            (api.cuFuncGetAttribute)(&mut most_threads, api::FUNCTION_THREADS, function).check()?;
            (api.cuFuncGetAttribute)(&mut own_bytes, api::FUNCTION_SHARED, function).check()?;
            let free_bytes = self.limits.dynamic_workgroup_bytes.unwrap_or(0) as c_int - own_bytes;
            // A host must ask for more than 48 KiB.
            (api.cuFuncSetAttribute)(function, api::FUNCTION_DYNAMIC_SHARED, free_bytes).check()?;
            free_bytes
        };
        let interface = super::Interface { workgroup_bytes: Some(own_bytes as usize), ..interface };
        let log = log::relocate(&module.compiled.log, compile::NAME, source);
        let code = Entry {
            function,
            arguments,
            most_threads: most_threads as u64,
            free_shared_bytes: free_bytes as u64,
            _module: module,
        };
        Ok(Built { code, interface, log, notes: Vec::new() })
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure> {
        Ok(launch::Workspace::new(self.context)?)
    }

    fn run<'w>(
        &self,
        entry: &Entry,
        workspace: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure> {
        workspace.run(self, entry, dispatch)
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: every entry point that could launch from it is gone.
        self.context.release(|api| unsafe { (api.cuModuleUnload)(self.handle) });
    }
}
