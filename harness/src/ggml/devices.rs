//! Finds an engine's devices, and opens one. Each variant of the CPU back end is a device, and so is
//! each of a device's extra buffer types, such as that for repacked weights.
#![expect(unsafe_code)]

use std::cmp::Reverse;
use std::ffi::c_int;
use std::path::Path;
use std::sync::Mutex;

use qconform_reports::DeviceKind;
use serde::{Deserialize, Serialize};

use super::api::{self, Api, Handle, symbol, text};
use super::graph::Memory;
use crate::stop::Failure;

type SetThreads = unsafe extern "C" fn(Handle, c_int);

/// What was found in an engine's folder.
#[derive(Serialize, Deserialize)]
pub(crate) struct Listing {
    /// The best first. Each one's `compiler` is the name of its library.
    pub devices: Vec<qconform_reports::Device>,
    /// Why some of its libraries have none.
    pub notes: Vec<String>,
}

/// An open device.
pub(crate) struct Device {
    pub(super) api: &'static Api,
    pub(super) device: Handle,
    pub(super) backend: Handle,
    /// The buffer type of weights, if it is not the device's usual one. It takes only whole
    /// tensors, and cannot be read back.
    pub(super) extra: Option<Handle>,
    /// Only a back end that runs on the host has this.
    pub(super) set_threads: Option<SetThreads>,
    pub(super) memory: Mutex<Memory>,
    pub is_gpu: bool,
    /// What ggml calls the device, and the extra buffer type if there is one.
    pub(super) names: [String; 2],
}

struct Found {
    record: qconform_reports::Device,
    registry: Handle,
    device: Handle,
    extra: Option<Handle>,
    /// How well a CPU variant suits this machine.
    score: c_int,
}

pub(crate) fn list(folder: &Path) -> Result<Listing, Failure> {
    let api = Api::load(folder)?;
    let (mut found, mut notes) = (Vec::new(), Vec::new());
    for (name, path) in api::libraries(folder).into_iter().filter(|(name, _)| name != "base") {
        match find(api, &name, &path) {
            Ok(devices) => found.extend(devices),
            Err(why) => notes.push(format!("ggml-{name} was left out: {why}")),
        }
    }
    if found.is_empty() {
        notes.insert(0, format!("{} has no back end with a device", folder.display()));
        return Err(Failure::Usage(notes.join("\n")));
    }
    let is_cpu = |found: &Found| found.record.compiler.starts_with("ggml-cpu");
    found.sort_by_key(|found| {
        (found.record.kind != DeviceKind::Gpu, !is_cpu(found), Reverse(found.score))
    });
    let number =
        |(index, found): (usize, Found)| qconform_reports::Device { index, ..found.record };
    Ok(Listing { devices: found.into_iter().enumerate().map(number).collect(), notes })
}

/// Opens a device that [`list`] gave. Only its own library is loaded.
pub(crate) fn open(folder: &Path, wanted: &qconform_reports::Device) -> Result<Device, Failure> {
    let api = Api::load(folder)?;
    let gone = || Failure::Usage(format!("{} is no longer there", wanted.name));
    let mut libraries = api::libraries(folder).into_iter();
    let (name, path) =
        libraries.find(|(name, _)| wanted.compiler == format!("ggml-{name}")).ok_or_else(gone)?;
    let found = find(api, &name, &path)?.into_iter().find(|found| found.record.name == wanted.name);
    let Found { registry, device, extra, .. } = found.ok_or_else(gone)?;
    // SAFETY: the handles are ggml's own, and the address is that of a function of this type.
    let (backend, set_threads) = unsafe {
        let address =
            (api.backend_reg_get_proc_address)(registry, c"ggml_backend_set_n_threads".as_ptr());
        (
            (api.backend_dev_init)(device, Handle::NULL),
            std::mem::transmute::<Handle, Option<SetThreads>>(address),
        )
    };
    if backend == Handle::NULL {
        return Err(Failure::Usage("ggml could not start its back end".to_owned()));
    }
    // SAFETY: the handles are ggml's own, and their names are C strings.
    let names = unsafe {
        [
            text((api.backend_dev_name)(device)),
            extra.map(|extra| text((api.backend_buft_name)(extra))).unwrap_or_default(),
        ]
    };
    Ok(Device {
        names,
        set_threads,
        api,
        device,
        backend,
        extra,
        memory: Mutex::default(),
        is_gpu: wanted.kind == DeviceKind::Gpu,
    })
}

/// The devices of the library `ggml-{name}`.
fn find(api: &Api, name: &str, path: &Path) -> Result<Vec<Found>, Failure> {
    let library = Box::leak(Box::new(api::load_library(path)?));
    let (family, variant) = name.split_once('-').unwrap_or((name, ""));
    let linked = format!("ggml_backend_{}_reg", family.replace("vulkan", "vk"));
    // SAFETY: these are the types of ggml's functions, and every handle comes from them.
    unsafe {
        let score = symbol::<unsafe extern "C" fn() -> c_int>(library, "ggml_backend_score")
            .map_or(1, |score| score());
        if score == 0 {
            return Err(Failure::Usage(
                "this processor lacks instructions that it needs".to_owned(),
            ));
        }
        let start = symbol::<unsafe extern "C" fn() -> Handle>(library, "ggml_backend_init")
            .or_else(|| symbol(library, &linked));
        let start = start.ok_or_else(|| {
            Failure::Usage(format!("it has neither `ggml_backend_init` nor `{linked}`"))
        })?;
        let registry = start();
        let count =
            if registry == Handle::NULL { 0 } else { (api.backend_reg_dev_count)(registry) };
        if count == 0 {
            return Err(Failure::Usage("it finds no device".to_owned()));
        }
        let address = (api.backend_reg_get_proc_address)(
            registry,
            c"ggml_backend_dev_get_extra_bufts".as_ptr(),
        );
        let extras = std::mem::transmute::<
            Handle,
            Option<unsafe extern "C" fn(Handle) -> *const Handle>,
        >(address);
        let mut found = Vec::new();
        for device in (0..count).map(|index| (api.backend_reg_dev_get)(registry, index)) {
            let description = text((api.backend_dev_description)(device));
            let is_host = (api.backend_buft_is_host)((api.backend_dev_buffer_type)(device));
            let is_software =
                description.contains("llvmpipe") || text((api.backend_reg_name)(registry)) == "RPC";
            // The list of extra buffer types ends with a null.
            let list = extras.map(|extras| extras(device)).filter(|list| !list.is_null());
            let extras = list.into_iter().flat_map(|list| {
                (0..).map(move |at| *list.add(at)).take_while(|extra| *extra != Handle::NULL)
            });
            for extra in [None].into_iter().chain(extras.map(Some)) {
                let buffer =
                    extra.map(|extra| text((api.backend_buft_name)(extra))).unwrap_or_default();
                let words = [
                    &text((api.backend_dev_name)(device)),
                    variant,
                    buffer.trim_start_matches("CPU_"),
                ];
                let record = qconform_reports::Device {
                    backend: "ggml".to_owned(),
                    name: format!(
                        "{} ({})",
                        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" "),
                        // Brackets within brackets would spoil the short form of the name.
                        description
                            .replace("(R)", "")
                            .replace("(TM)", "")
                            .replace(['(', ')'], "")
                            .trim()
                    ),
                    kind: if is_host || is_software { DeviceKind::Cpu } else { DeviceKind::Gpu },
                    driver: api.version(),
                    compiler: format!("ggml-{name}"),
                    ..Default::default()
                };
                found.push(Found { record, registry, device, extra, score });
            }
        }
        Ok(found)
    }
}
