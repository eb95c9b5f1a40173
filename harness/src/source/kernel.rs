//! A kernel's file, its language, and the settings that it is built with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::formula::Setting;
use crate::input_error::Placed;

/// A kernel's source file and how it is built. Placeholders are already replaced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kernel {
    pub path: PathBuf,
    pub language: Language,
    pub entry: Option<String>,
    pub include: Vec<PathBuf>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub options: Vec<String>,
    /// Values by specialisation constant id or override name. They may use `subgroup`.
    pub spec: BTreeMap<String, Placed<Setting>>,
    pub subgroup: Option<u32>,
    pub float_controls: Vec<FloatControl>,
    /// The pixel of each OpenCL image argument, by the argument's name.
    pub images: BTreeMap<String, Pixel>,
    /// The parameter list that a PTX kernel has in its source.
    pub parameters: Option<String>,
}

impl Kernel {
    /// A file that is built with no settings.
    pub fn bare(path: impl Into<PathBuf>, language: Language) -> Self {
        Self {
            path: path.into(),
            language,
            entry: None,
            include: Vec::new(),
            defines: Vec::new(),
            options: Vec::new(),
            spec: BTreeMap::new(),
            subgroup: None,
            float_controls: Vec::new(),
            images: BTreeMap::new(),
            parameters: None,
        }
    }
}

/// A Vulkan execution mode for floats of one width, added where the device offers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FloatControl {
    pub mode: FloatMode,
    pub width: u32,
}

/// The execution modes of `VK_KHR_shader_float_controls`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum FloatMode {
    DenormPreserve,
    DenormFlushToZero,
    SignedZeroInfNanPreserve,
    RoundingModeRte,
    RoundingModeRtz,
}

/// What one place of an image holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pixel {
    pub channels: usize,
    /// In one channel.
    pub bits: usize,
    pub kind: PixelKind,
}

/// How the channels of a pixel are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum PixelKind {
    Float,
    Signed,
    Unsigned,
}

impl Pixel {
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds = [PixelKind::Float, PixelKind::Signed, PixelKind::Unsigned];
        let of_size = move |channels, bits| kinds.map(|kind| Self { channels, bits, kind });
        let all = [1, 2, 4]
            .into_iter()
            .flat_map(move |channels| [8, 16, 32].map(|bits| of_size(channels, bits)));
        all.flatten().filter(|pixel| (pixel.bits, pixel.kind) != (8, PixelKind::Float))
    }

    /// Its name in GLSL, such as `rgba16f` or `r32ui`.
    pub fn name(self) -> String {
        let kind = ["f", "i", "ui"][self.kind as usize];
        format!("{}{}{kind}", &"rgba"[..self.channels], self.bits)
    }

    pub fn bytes(self) -> usize {
        self.channels * self.bits / 8
    }
}

/// What a kernel is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Language {
    Wgsl,
    Glsl,
    Spirv,
    OpenclC,
    Cuda,
    Ptx,
}

impl Language {
    /// The language of a file, going by its extension.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "wgsl" => Some(Self::Wgsl),
            "comp" | "glsl" => Some(Self::Glsl),
            "spv" => Some(Self::Spirv),
            "cl" => Some(Self::OpenclC),
            "cu" => Some(Self::Cuda),
            "ptx" => Some(Self::Ptx),
            _ => None,
        }
    }

    /// Whether a scalar can have this name though the source does not spell it. PTX has no names,
    /// and a parameter without one goes by its number.
    pub fn may_invent(self, name: &str) -> bool {
        let is_numbered =
            name.strip_prefix("arg").is_some_and(|rest| rest.parse::<usize>().is_ok());
        self == Self::Ptx || self == Self::Cuda && is_numbered
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Wgsl => "WGSL",
            Self::Glsl => "GLSL",
            Self::Spirv => "SPIR-V",
            Self::OpenclC => "OpenCL",
            Self::Cuda => "CUDA",
            Self::Ptx => "PTX",
        }
    }
}
