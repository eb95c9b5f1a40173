//! The OpenCL backend. The library is loaded at run time.
#![expect(unsafe_code)]

mod arguments;
mod compile;
mod image;
mod launch;
mod optional;

use std::sync::{Arc, Mutex};

use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{
    CL_INVALID_VALUE, CL_KERNEL_ARG_INFO_NOT_AVAILABLE, CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY, ClError, DLOPEN_RUNTIME_LOAD_FAILED,
};
use opencl3::kernel::{
    CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, Kernel, get_kernel_sub_group_info,
};
use opencl3::platform::{Platform, get_platforms};
use qconform_reports::DeviceKind;

use self::arguments::Argument;
use self::compile::Compiled;
use super::devices::{About, Found, Missing, Transfer};
use super::recent::Recent;
use super::session::{Built, Dispatch, Driver, check_subgroup, within};
use super::shape::choose_entry;
use super::{Build, Failure, Limits, yes_or_no};

pub(super) fn find() -> Result<Vec<Found<Device>>, Missing> {
    let platforms = match get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => {
            return Err(Missing {
                what: "the OpenCL library cannot be loaded".into(),
                remedy: "it and a driver (Debian: apt install ocl-icd-libopencl1 pocl-opencl-icd)",
            });
        }
        // A loader that finds no driver reports an error too.
        platforms => platforms.unwrap_or_default(),
    };
    let mut found = Vec::new();
    for platform in platforms {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        found.extend(ids.into_iter().filter_map(|id| describe(platform, Device::new(id)).ok()));
    }
    if found.is_empty() {
        return Err(Missing {
            what: "no OpenCL driver offers a device".into(),
            remedy: "your GPU's driver or a software one (Debian: apt install pocl-opencl-icd)",
        });
    }
    Ok(found)
}

fn describe(platform: Platform, device: Device) -> Result<Found<Device>, ClError> {
    let about = About {
        name: device.name()?.trim().into(),
        kind: kind(device)?,
        driver: format!("{} {}", platform.name()?, device.driver_version()?),
        compiler: device.opencl_c_version()?.trim().into(),
    };
    let identity = match device.uuid_khr() {
        Ok(uuid) => format!("{uuid:?}"),
        Err(_) => format!("{:?}", device.id()),
    };
    Ok(Found { about, identity, handle: device })
}

fn kind(device: Device) -> Result<DeviceKind, ClError> {
    Ok(match device.dev_type()? {
        bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
        bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
        _ => DeviceKind::Other,
    })
}

pub(super) struct Opencl {
    /// Whole programs, which their entry points share.
    compiled: Recent<Result<Arc<Compiled>, Failure>>,
    context: Context,
    device: Device,
    limits: Limits,
    transfer: Transfer,
    /// In a dimension: as many as the device's `size_t` can count.
    most_work_items: u64,
}

pub(super) struct Entry {
    /// A kernel object holds its arguments, so it is locked from setting them to enqueueing it.
    kernel: Mutex<Kernel>,
    arguments: Vec<Argument>,
    most_invocations: u64,
    most_per_axis: Vec<usize>,
    /// The local memory that is left for arguments.
    free_local_bytes: u64,
}

impl Opencl {
    pub fn open(device: Device, transfer: Transfer) -> Result<Self, Failure> {
        let is_gpu = kind(device)? != DeviceKind::Cpu;
        // OpenCL states no limit on groups, but GPUs have those of their other APIs.
        let across = if is_gpu { 65_535 } else { i32::MAX as u64 };
        let subgroup = device.wrap_size_nv().or(device.wavefront_width_amd()).ok();
        let extensions = device.extensions()?;
        let image_pixels =
            if device.image_support()? { device.image_max_buffer_size()? as u64 } else { 0 };
        let subgroups = match subgroup {
            Some(size) => size.to_string(),
            None if extensions.contains("_subgroups") => "chosen for each kernel".to_owned(),
            None => "no subgroups".to_owned(),
        };
        let images = if image_pixels > 0 {
            format!("up to {image_pixels} pixels")
        } else {
            yes_or_no(false)
        };
        let limits = Limits {
            buffer_bytes: device.max_mem_alloc_size()? / 4 * 4,
            groups: [i32::MAX as u64, across, across],
            subgroup,
            is_gpu,
            image_pixels,
            dynamic_workgroup_bytes: None,
            abilities: vec![
                ("subgroup sizes", subgroups),
                (
                    "integer dot products",
                    yes_or_no(extensions.contains("cl_khr_integer_dot_product")),
                ),
                ("images over buffers", images),
            ],
        };
        let most_work_items = if device.address_bits()? < 64 { u32::MAX.into() } else { u64::MAX };
        let context = Context::from_device(&device)?;
        Ok(Self { compiled: Recent::default(), context, device, limits, transfer, most_work_items })
    }

    /// The size of a kernel's subgroups, if the driver tells it and no launch can change it.
    fn subgroup_size(&self, kernel: &Kernel, fixed: Option<[u32; 3]>) -> Option<u32> {
        // A driver that does not know this question may not have the function for the next.
        self.device.max_num_sub_groups().ok().filter(|&count| count > 0)?;
        let in_groups_of = |local: [usize; 3]| {
            let (question, bytes) = (CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, size_of_val(&local));
            let (kernel, device) = (kernel.get(), self.device.id());
            let answer =
                get_kernel_sub_group_info(kernel, device, question, bytes, local.as_ptr().cast());
            u32::try_from(usize::from(answer.ok()?)).ok().filter(|&size| size > 0)
        };
        if let Some(local) = fixed {
            return in_groups_of(local.map(|size| size as usize));
        }
        // Some drivers make one subgroup of each row of a group, whatever its length.
        let most = kernel.get_work_group_size(self.device.id()).ok()?;
        in_groups_of([most, 1, 1])
            .filter(|&size| in_groups_of([most.div_ceil(2), 1, 1]) == Some(size))
    }
}

impl Driver for Opencl {
    type Code = Entry;
    type Workspace = launch::Workspace;
    const WARMS_UP: bool = true;

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Entry>, Failure> {
        let ((settings, source), text) = ((build.kernel, build.source), build.text()?);
        if let Some(name) = build.spec.keys().next() {
            let advice = format!("OpenCL C has no specialisation: give `{name}` in `defines`");
            return Err(Failure::Usage(advice));
        }
        let key = (text, &source.files, &source.lines, &settings.defines, &settings.options);
        let compile = || compile::program(self, settings, source, text).map(Arc::new);
        let compiled = self.compiled.get_or_make(&key, compile)?;

        // For a program without kernels, PoCL's list of names is not empty.
        let count = compiled.program.get_num_kernels()?;
        let names = compiled.program.kernel_names().split(';').take(count);
        let names: Vec<&str> = names.filter(|name| !name.is_empty()).collect();
        let name = names[choose_entry(&names, settings.entry.as_deref())?];
        let kernel = Kernel::create(&compiled.program, name)?;
        let (arguments, mut interface) = arguments::reflect(&kernel, text, &settings.images)?;
        interface.entry = name.into();
        let id = self.device.id();
        if let [x @ (1..), y, z] = kernel.get_compile_work_group_size(id)?[..] {
            interface.local = Some([x, y, z].map(|size| size as u32));
        }
        interface.subgroup = self.subgroup_size(&kernel, interface.local);
        check_subgroup(settings, interface.subgroup.or(self.limits.subgroup))?;
        let (used, available) = (kernel.get_local_mem_size(id)?, self.device.local_mem_size()?);
        within("bytes of local memory", used, available)?;
        let code = Entry {
            arguments,
            // A driver may run larger groups than it promises for a kernel, so the launch decides.
            most_invocations: self.device.max_work_group_size()? as u64,
            most_per_axis: self.device.max_work_item_sizes()?,
            free_local_bytes: available - used,
            kernel: Mutex::new(kernel),
        };
        Ok(Built { code, interface, log: compiled.log.clone(), notes: compiled.notes.clone() })
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure> {
        launch::Workspace::new(self)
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

impl From<ClError> for Failure {
    fn from(error: ClError) -> Self {
        match error.0 {
            // Not `CL_OUT_OF_RESOURCES`, which is also how NVIDIA reports a kernel's stray access.
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY => {
                Self::no_memory(reported(&error))
            }
            // These are about our call, or a question that the driver does not answer.
            CL_INVALID_VALUE | CL_KERNEL_ARG_INFO_NOT_AVAILABLE => {
                Self::Usage(format!("{}; try another driver", reported(&error)))
            }
            _ => Self::Crashed(reported(&error)),
        }
    }
}

fn reported(error: &ClError) -> String {
    format!("OpenCL reported {error} ({})", error.0)
}
