//! The wgpu backend, for WGSL.
//!
//! Kernels are built as an ordinary host builds them: with WGSL's bounds checks and zeroed
//! workgroup memory, on a device with every stable feature and the highest limits it has.

mod launch;
mod reflect;
mod unimplemented;
mod witness;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use pollster::block_on;
use qconform_reports::DeviceKind;
use wgpu::{Backends, DeviceType, ErrorFilter, Features};

use super::devices::{About, Found, Missing, Transfer};
use super::session::{Built, Dispatch, Driver, check_subgroup};
use super::{Build, Failure, Limits, log};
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

pub(super) struct Wgpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    limits: Limits,
    /// The subgroup size, if the device has only one.
    fixed_subgroup: Option<u32>,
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
            buffer_bytes: most.max_storage_buffer_binding_size.min(most.max_buffer_size - 4),
            groups: [most.max_compute_workgroups_per_dimension.into(); 3],
            subgroup: info.subgroup_max_size.max(1),
            is_gpu,
        };
        let fixed_subgroup = Some(info.subgroup_min_size).filter(|&min| min == limits.subgroup);
        let mut this = Self { device, queue, limits, fixed_subgroup, filler: None, lost };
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
            return Err(Trouble::Device(format!("the device was lost: {cause}")));
        }
        match errors.into_iter().next() {
            Some(wgpu::Error::Validation { description, .. }) => Err(Trouble::Refused(description)),
            Some(wgpu::Error::Internal { description, .. }) => Err(Trouble::Internal(description)),
            Some(error) => Err(Trouble::Device(error.to_string())),
            None => result.map_err(|panic| Trouble::Internal(log::panic_text(&*panic).into())),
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
            Trouble::Device(why) => Failure::Crashed(why),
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
    Device(String),
}

impl Driver for Wgpu {
    type Code = Pipeline;
    type Workspace = launch::Workspace;
    const WARMS_UP: bool = true;

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn build(&self, build: &Build<'_>) -> Result<Built<Pipeline>, Failure> {
        check_subgroup(build.kernel()?.0, self.fixed_subgroup)?;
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
        Ok(launch::Workspace::default())
    }

    fn run<'w>(
        &self,
        pipeline: &Pipeline,
        workspace: &'w mut Self::Workspace,
        dispatch: &Dispatch<'_>,
    ) -> Result<Vec<&'w [u8]>, Failure> {
        self.watch(move || workspace.run(self, pipeline, dispatch)).map_err(
            |(Trouble::Refused(why) | Trouble::Internal(why) | Trouble::Device(why))| {
                Failure::Crashed(why.trim().into())
            },
        )?
    }
}
