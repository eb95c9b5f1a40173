//! The devices that a run used, and what probes found out about them.

use serde::{Deserialize, Serialize};

/// One device of one backend. Within a [`Run`](crate::Run), backend and name identify it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    /// `wgpu`, `vulkan`, `opencl`, `exec` or `library`.
    pub backend: String,
    /// Its place in the backend's list, as `--device` takes it.
    pub index: usize,
    /// The driver's name for it. See [`Device::distinguish`].
    pub name: String,
    /// Hardware or software.
    pub kind: DeviceKind,
    /// The driver and its version.
    pub driver: String,
    /// The compiler and its version.
    pub compiler: String,
    /// How it treats the corners of floating point.
    pub probes: Probes,
}

impl Device {
    /// Appends `#index` to the names of a machine's identical cards, so that names identify devices.
    pub fn distinguish(devices: &mut [Self]) {
        let twins: Vec<bool> = devices
            .iter()
            .map(|device| devices.iter().filter(|other| other.key() == device.key()).count() > 1)
            .collect();
        for (device, _) in devices.iter_mut().zip(twins).filter(|(_, twin)| *twin) {
            device.name = format!("{} #{}", device.name, device.index);
        }
    }

    /// Its versions and probes, as labelled words. `None` is a probe that did not run.
    pub fn facts(&self) -> impl IntoIterator<Item = (&'static str, Option<String>)> {
        let probes = &self.probes;
        let kept = |kept: bool| if kept { "kept" } else { "flushed to zero" }.to_owned();
        let loops = match probes.loop_cap {
            Some(cap) => format!("silently ended after {cap} iterations"),
            None => "no cap seen".to_owned(),
        };
        [
            ("driver", Some(self.driver.clone())),
            ("compiler", Some(self.compiler.clone())),
            ("f16 subnormals read", probes.f16_subnormals.map(kept)),
            ("f16 subnormals written", probes.f16_output_flush.map(|flushed| kept(!flushed))),
            ("f32 subnormals", probes.f32_subnormals.map(kept)),
            ("f16 rounding", probes.f16_rounding.clone()),
            ("loops", probes.f32_subnormals.map(|_| loops)),
        ]
    }

    pub(crate) fn key(&self) -> (&str, &str) {
        (&self.backend, &self.name)
    }
}

/// What a device is made of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// A discrete or integrated GPU.
    Gpu,
    /// A software driver, or a decoder that runs on the host.
    Cpu,
    /// Anything else.
    #[default]
    #[serde(other)]
    Other,
}

impl DeviceKind {
    /// The name in `results.json`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Other => "other",
        }
    }
}

/// What small kernels found out about a device. `None` means that the probe did not run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Probes {
    /// Whether reading a subnormal f16 keeps its value.
    pub f16_subnormals: Option<bool>,
    /// Whether f32 arithmetic keeps subnormals.
    pub f32_subnormals: Option<bool>,
    /// How f32 is rounded to f16: `nearest-even`, `toward-zero` or `other`.
    pub f16_rounding: Option<String>,
    /// Whether converting to f16 gives zero for a subnormal result.
    pub f16_output_flush: Option<bool>,
    /// The number of iterations after which the driver silently ends a loop, if it was seen to.
    pub loop_cap: Option<u64>,
}
