//! Finds Vulkan devices, and opens one with its queues.

use std::env;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use ash::prelude::VkResult;
use ash::vk;
use qconform_reports::DeviceKind;

use super::REMEDY;
use super::features::{Features, Request};
use crate::backend::Failure;
use crate::backend::devices::{About, Found, Missing, Transfer};

/// More queues of a family than this add no overlap, and each takes time to create.
const QUEUES: usize = 4;
/// The unit in which GPUs map memory.
const PAGE_BYTES: u64 = 64 << 10;

pub(in crate::backend) fn find() -> Result<Vec<Found<Physical>>, Missing> {
    let missing = |what| Missing { what, remedy: REMEDY };
    let entry = loader()
        .map_err(|error| missing(format!("the Vulkan loader cannot be loaded ({error})")))?;
    let none = || missing("no Vulkan 1.1 driver offers a device".into());
    let instance = Arc::new(Instance::new(entry).map_err(|_| none())?);
    // SAFETY: the instance is alive.
    let handles = unsafe { instance.raw.enumerate_physical_devices() }.map_err(|_| none())?;
    let mut found: Vec<_> =
        handles.into_iter().filter_map(|raw| describe(&instance, raw)).collect();
    found
        .sort_by_key(|it| it.handle.properties.device_type != vk::PhysicalDeviceType::DISCRETE_GPU);
    if found.is_empty() { Err(none()) } else { Ok(found) }
}

/// Opens the Vulkan loader. For a bare name, macOS searches none of the folders that hold it there.
fn loader() -> Result<ash::Entry, ash::LoadingError> {
    let sdk = env::var_os("VULKAN_SDK").map(|sdk| PathBuf::from(sdk).join("lib"));
    let folders = sdk.into_iter().chain(["/usr/local/lib", "/opt/homebrew/lib"].map(PathBuf::from));
    let mut paths = (folders.filter(|_| cfg!(target_os = "macos")))
        .map(|folder| folder.join("libvulkan.1.dylib"));
    // SAFETY: a library of that name in the system's folders is trusted to be a Vulkan loader.
    unsafe {
        ash::Entry::load()
            .or_else(|error| paths.find_map(|path| ash::Entry::load_from(path).ok()).ok_or(error))
    }
}

fn describe(instance: &Arc<Instance>, raw: vk::PhysicalDevice) -> Option<Found<Physical>> {
    // SAFETY: the handle comes from this instance.
    let properties = unsafe { instance.raw.get_physical_device_properties(raw) };
    let physical = Physical { instance: Arc::clone(instance), raw, properties };
    if physical.version() < vk::API_VERSION_1_1 {
        return None;
    }
    let mut id = vk::PhysicalDeviceIDProperties::default();
    physical.query(&mut id);
    let text = |name: Result<&CStr, _>| name.unwrap_or_default().to_string_lossy().into_owned();
    let driver = if physical.version() >= vk::API_VERSION_1_2 {
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        physical.query(&mut driver);
        format!("{} {}", text(driver.driver_name_as_c_str()), text(driver.driver_info_as_c_str()))
    } else {
        format!("{:#x}", properties.driver_version)
    };
    let kind = match properties.device_type {
        vk::PhysicalDeviceType::CPU => DeviceKind::Cpu,
        vk::PhysicalDeviceType::OTHER => DeviceKind::Other,
        _ => DeviceKind::Gpu,
    };
    let name = text(properties.device_name_as_c_str());
    let about = About { name, kind, driver, compiler: String::new() };
    Some(Found { about, identity: format!("{:?}", id.device_uuid), handle: physical })
}

pub(super) struct Instance {
    pub raw: ash::Instance,
    /// Keeps the loader in memory.
    _entry: ash::Entry,
}

impl Instance {
    fn new(entry: ash::Entry) -> VkResult<Self> {
        let application = vk::ApplicationInfo::default()
            .application_name(c"qconform")
            .api_version(vk::API_VERSION_1_3);
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        // MoltenVK is listed only for those who ask.
        let portability = [ash::khr::portability_enumeration::NAME.as_ptr()];
        if cfg!(target_vendor = "apple") {
            let flags = vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
            info = info.flags(flags).enabled_extension_names(&portability);
        }
        // SAFETY: all that `info` points to outlives the call.
        Ok(Self { raw: unsafe { entry.create_instance(&info, None) }?, _entry: entry })
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: whatever was made from the instance holds it, and so is gone.
        unsafe { self.raw.destroy_instance(None) };
    }
}

/// A device that is not open yet.
pub(in crate::backend) struct Physical {
    pub(super) instance: Arc<Instance>,
    pub(super) raw: vk::PhysicalDevice,
    pub(super) properties: vk::PhysicalDeviceProperties,
}

impl Physical {
    /// The version of the API that both the device and the instance have.
    pub(super) fn version(&self) -> u32 {
        let minor = vk::api_version_minor(self.properties.api_version);
        vk::make_api_version(0, 1, minor.min(3), 0)
    }

    /// The most bytes that a storage buffer with memory of its own can have and bind.
    pub(super) fn largest_binding(&self) -> u64 {
        let mut allocation = vk::PhysicalDeviceMaintenance3Properties::default();
        self.query(&mut allocation);
        let mut buffer =
            vk::PhysicalDeviceMaintenance4Properties::default().max_buffer_size(u64::MAX);
        if self.version() >= vk::API_VERSION_1_3 {
            self.query(&mut buffer);
        }
        // A driver rounds a buffer's memory up to its pages.
        let allocation = allocation.max_memory_allocation_size / PAGE_BYTES * PAGE_BYTES;
        let range = u64::from(self.properties.limits.max_storage_buffer_range);
        range.min(allocation).min(buffer.max_buffer_size) / 4 * 4
    }

    /// Fills in a structure of properties, which the device must know.
    pub(super) fn query(&self, into: &mut impl vk::ExtendsPhysicalDeviceProperties2) {
        let mut properties = vk::PhysicalDeviceProperties2::default().push_next(into);
        // SAFETY: the handle comes from this instance, and has Vulkan 1.1.
        unsafe { self.instance.raw.get_physical_device_properties2(self.raw, &mut properties) };
    }
}

/// An open device.
pub(super) struct Gpu {
    pub device: ash::Device,
    pub features: Features,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub transfer: Transfer,
    pub compute: Family,
    /// The copy engines, which move one launch's bytes while another computes.
    copy: Option<Family>,
    lanes: AtomicUsize,
    pub physical: Physical,
}

pub(super) struct Family {
    pub index: u32,
    /// A queue is locked for a submission, and never for a wait.
    queues: Vec<Mutex<vk::Queue>>,
}

impl Family {
    pub fn queue(&self, number: usize) -> &Mutex<vk::Queue> {
        &self.queues[number % self.queues.len()]
    }
}

impl Gpu {
    pub fn open(physical: Physical, transfer: Transfer) -> Result<Self, Failure> {
        use vk::QueueFlags as Flags;

        let instance = &physical.instance.raw;
        // SAFETY: the handle comes from this instance.
        let (families, memory) = unsafe {
            (
                instance.get_physical_device_queue_family_properties(physical.raw),
                instance.get_physical_device_memory_properties(physical.raw),
            )
        };
        let family = |wanted: &dyn Fn(Flags) -> bool| {
            let index = families.iter().position(|family| wanted(family.queue_flags))?;
            Some((index as u32, QUEUES.min(families[index].queue_count as usize)))
        };
        // Queues without graphics run side by side, where the others take turns.
        let compute = family(&|flags| flags & (Flags::COMPUTE | Flags::GRAPHICS) == Flags::COMPUTE)
            .or_else(|| family(&|flags| flags.contains(Flags::COMPUTE)))
            .ok_or_else(|| Failure::Unsupported("the device has no compute queue".into()))?;
        let copy =
            family(&|flags| flags & !(Flags::SPARSE_BINDING | Flags::PROTECTED) == Flags::TRANSFER);

        let priorities = [1.0; QUEUES];
        let queue_info = |(index, count): (u32, usize)| {
            vk::DeviceQueueCreateInfo::default()
                .queue_family_index(index)
                .queue_priorities(&priorities[..count])
        };
        let queues: Vec<_> = [compute].into_iter().chain(copy).map(queue_info).collect();
        let (device, features) = Request::everything(&physical)?.open(&physical, &queues)?;
        let fetch = |(index, count): (u32, usize)| {
            // SAFETY: the device was made with these queues.
            let queue = |number| Mutex::new(unsafe { device.get_device_queue(index, number) });
            Family { index, queues: (0..count as u32).map(queue).collect() }
        };
        let (compute, copy) = (fetch(compute), copy.map(fetch));
        let lanes = AtomicUsize::new(0);
        Ok(Self { device, features, memory, transfer, compute, copy, lanes, physical })
    }

    /// The family for large transfers.
    pub fn copy(&self) -> &Family {
        self.copy.as_ref().unwrap_or(&self.compute)
    }

    /// A number by which a new lane picks its compute queue.
    pub fn next_lane(&self) -> usize {
        self.lanes.fetch_add(1, Ordering::Relaxed)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: whatever was made from the device holds it, and so is gone.
        unsafe { self.device.destroy_device(None) };
    }
}
