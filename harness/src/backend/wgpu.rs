//! The wgpu backend, for WGSL.
//!
//! Kernels are built as an ordinary host builds them: with WGSL's bounds checks and zeroed
//! workgroup memory, on a device with every stable feature and the highest limits it has.

mod launch;
mod reflect;
mod unimplemented;
mod witness;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use pollster::block_on;
use qconform_reports::DeviceKind;
use wgpu::{Backends, DeviceType, ErrorFilter, Features};

use super::devices::{About, Found, Missing, Transfer};
use super::session::{Built, Dispatch, Driver, check_subgroup};
use super::{Build, Failure, Limits, log, size_range};
use crate::source::Code;
use crate::sync::lock;

/// wgpu and naga are released together.
const COMPILER: &str = "naga 31";

pub(super) fn find() -> Result<Vec<Found<wgpu::Adapter>>, Missing> {
    // GL lacks much of what compute kernels use.
    let backends = Backends::VULKAN | Backends::METAL | Backends::DX12;
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(backends));
    if adapters.is_empty() {
        return Err(Missing {
            what: "wgpu finds no Vulkan, Metal or Direct3D 12 device".into(),
            remedy: super::vulkan::REMEDY,
        });
    }
    adapters.sort_by_key(|adapter| adapter.get_info().device_type != DeviceType::DiscreteGpu);
    Ok(adapters.into_iter().map(describe).collect())
}

fn describe(adapter: wgpu::Adapter) -> Found<wgpu::Adapter> {
    let info = adapter.get_info();
    let kind = match info.device_type {
        DeviceType::Cpu => DeviceKind::Cpu,
        DeviceType::Other => DeviceKind::Other,
        _ => DeviceKind::Gpu,
    };
    let driver = format!("{} {} through {}", info.driver, info.driver_info, info.backend);
    let about =
        About { name: info.name, kind, driver: driver.trim().into(), compiler: COMPILER.into() };
    Found { about, identity: info.device_pci_bus_id, handle: adapter }
}

/// The size of subgroups, if the device has only one. Otherwise the driver chooses for each kernel.
fn subgroup_size(info: &wgpu::AdapterInfo) -> Option<u32> {
    // On Metal wgpu gives 4 to 64 for every device. Apple's own GPUs have 32.
    let is_apples = ["Apple M", "Apple A"].iter().any(|family| info.name.starts_with(family));
    if info.backend == wgpu::Backend::Metal && is_apples {
        return Some(32);
    }
    Some(info.subgroup_min_size).filter(|&least| least > 0 && least == info.subgroup_max_size)
}

pub(super) struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    limits: Limits,
    /// The kernel that fills buffers, if launches are staged.
    filler: Option<Pipeline>,
    /// Why the device was lost.
    lost: Arc<Mutex<Option<String>>>,
}

pub(super) struct Pipeline {
    raw: wgpu::ComputePipeline,
    /// The bindings that the entry point uses, which are all that its layout has.
    used: Vec<usize>,
    layout: Option<wgpu::BindGroupLayout>,
    immediate_bytes: usize,
}

impl Wgpu {
    pub fn open(adapter: &wgpu::Adapter, transfer: Transfer) -> Result<Self, Failure> {
        let (info, most) = (adapter.get_info(), adapter.limits());
        let mut features = adapter.features() - Features::all_experimental_mask();
        if transfer == Transfer::Staged {
            features.remove(Features::MAPPABLE_PRIMARY_BUFFERS);
        }
        let is_gpu = info.device_type != DeviceType::Cpu;
        let (device, queue) = block_on(adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: most.clone(),
            memory_hints: match is_gpu {
                true => wgpu::MemoryHints::Performance,
                false => wgpu::MemoryHints::MemoryUsage,
            },
            ..Default::default()
        }))
        .map_err(|error| Failure::Crashed(format!("wgpu cannot open the device: {error}")))?;
        let lost = Arc::<Mutex<Option<String>>>::default();
        let cause = Arc::clone(&lost);
        device.set_device_lost_callback(move |_, message| *lock(&cause) = Some(message));

        let limits = Limits {
            // An upload buffer has a word more than its content.
            buffer_bytes: most.max_storage_buffer_binding_size.min(most.max_buffer_size - 4) / 4
                * 4,
            groups: [most.max_compute_workgroups_per_dimension.into(); 3],
            subgroup: subgroup_size(&info),
            is_gpu,
            image_pixels: 0,
            dynamic_workgroup_bytes: None,
            abilities: vec![
                (
                    "subgroup sizes",
                    match features.contains(Features::SUBGROUP) {
                        true => size_range(info.subgroup_min_size, info.subgroup_max_size),
                        false => "no subgroups".to_owned(),
                    },
                ),
                ("integer dot products", "yes; WGSL always has them".to_owned()),
                ("cooperative matrices", "no; they are experimental in wgpu".to_owned()),
            ],
        };
        let mut this = Self { device, queue, limits, filler: None, lost };
        if !features.contains(Features::MAPPABLE_PRIMARY_BUFFERS) {
            this.filler = Some(this.pipeline(launch::FILLER, "main", &[], vec![0], 0)?);
        }
        Ok(this)
    }

    /// Does some work, and returns the error that wgpu would otherwise panic with.
    fn watch<T>(&self, work: impl FnOnce() -> T) -> Result<T, Trouble> {
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let result = catch_unwind(AssertUnwindSafe(work));
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|s| block_on(s.pop())).collect();
        if let Some(cause) = &*lock(&self.lost) {
            let words = format!("the device was lost: {cause}");
            // wgpu gives a device up when it has no memory for its own records.
            let is_full = cause.to_lowercase().contains("memory");
            let failure = if is_full { Failure::no_memory(words) } else { Failure::Crashed(words) };
            return Err(Trouble::Device(failure));
        }
        // A lack of memory comes first, and explains the errors about the buffer that was not made.
        match errors.into_iter().next() {
            Some(wgpu::Error::Validation { description, .. }) => Err(Trouble::Refused(description)),
            Some(wgpu::Error::Internal { description, .. }) => Err(Trouble::Internal(description)),
            Some(error) => {
                Err(Trouble::Device(Failure::no_memory(format_args!("wgpu reported: {error}"))))
            }
            None => result.map_err(Trouble::Panic),
        }
    }

    fn pipeline(
        &self,
        text: &str,
        entry: &str,
        constants: &[(&str, f64)],
        used: Vec<usize>,
        immediate_bytes: usize,
    ) -> Result<Pipeline, Failure> {
        let built = self.watch(|| {
            let source = wgpu::ShaderSource::Wgsl(text.into());
            let module = self
                .device
                .create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source });
            let raw = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: None,
                module: &module,
                entry_point: Some(entry),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants,
                    ..Default::default()
                },
                cache: None,
            });
            let layout = (!used.is_empty()).then(|| raw.get_bind_group_layout(0));
            Pipeline { raw, used, layout, immediate_bytes }
        });
        built.map_err(|trouble| match trouble {
            // Reflection has shown the kernel to be valid on a device that has everything.
            Trouble::Refused(why) => Failure::Unsupported(why.trim().into()),
            Trouble::Internal(why) => untranslatable(&why),
            Trouble::Panic(panic) => untranslatable(log::panic_text(&*panic)),
            Trouble::Device(failure) => failure,
        })
    }
}

/// The failure for an error inside naga or the driver's compiler, which no kernel deserves.
fn untranslatable(why: &str) -> Failure {
    let (why, remedy) = (why.trim(), "wgpu can run it only if it is written another way");
    Failure::Unsupported(format!("{COMPILER} or the driver fails on this kernel; {remedy}\n{why}"))
}

enum Trouble {
    Refused(String),
    Internal(String),
    Panic(Box<dyn Any + Send>),
    Device(Failure),
}

impl Trouble {
    /// The failure of a launch. A panic there is a bug in our code or wgpu's, and goes on.
    fn into_failure(self) -> Failure {
        match self {
            // wgpu checks a launch before the kernel runs, so this is about what we asked for.
            Self::Refused(why) => Failure::Usage(format!("wgpu refuses a launch: {}", why.trim())),
            Self::Internal(why) => Failure::Crashed(why.trim().into()),
            Self::Panic(panic) => resume_unwind(panic),
            Self::Device(failure) => failure,
        }
    }
}

impl Driver for Wgpu {
    type Code = Pipeline;
    type Workspace = launch::Workspace;
    const WARMS_UP: bool = true;

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Pipeline>, Failure> {
        check_subgroup(build.kernel, self.limits.subgroup)?;
        let reflect::Reflection { interface, constants, used, immediate_bytes } =
            catch_unwind(AssertUnwindSafe(|| reflect::kernel(build)))
                .map_err(|panic| untranslatable(log::panic_text(&*panic)))??;
        let constants: Vec<_> = constants.iter().map(|(key, value)| (&key[..], *value)).collect();
        let code =
            self.pipeline(build.text()?, &interface.entry, &constants, used, immediate_bytes)?;
        Ok(Built { code, interface, log: String::new(), notes: Vec::new() })
    }

    fn add_loop_witness(
        &self,
        build: &Build<'_>,
        entry: &str,
        binding: usize,
    ) -> Result<Option<Code>, Failure> {
        Ok(witness::add(build.text()?, entry, binding).map(Code::Text))
    }

    fn workspace(&self) -> Result<Self::Workspace, Failure> {
        self.watch(|| launch::Workspace::new(self)).map_err(Trouble::into_failure)
    }

    fn run<'w>(
        &self,
        pipeline: &Pipeline,
        workspace: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure> {
        self.watch(move || workspace.run(self, pipeline, dispatch))
            .map_err(Trouble::into_failure)?
    }
}
