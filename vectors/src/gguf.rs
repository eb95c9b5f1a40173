//! A model's own tensors, read from a GGUF file or from the parts of a split one.

mod error;
mod fork;
mod header;
mod layout;
mod split;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qconform_reference::Scheme;

use crate::anatomy::Anatomy;
use crate::format::Format;
pub use error::GgufError;
use error::Problem;

/// How much of a tensor [`Model::scale_census`] holds at a time.
const CENSUS_BYTES: usize = 1 << 20;

/// The tensors of a GGUF model. Opening reads only headers, whatever the size of the model.
#[derive(Debug, Clone)]
pub struct Model {
    tensors: Vec<Tensor>,
}

/// A tensor whose data is known to lie inside its file.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tensor {
    /// Unique in the model.
    pub name: String,
    /// The row length comes first.
    pub dims: Vec<u64>,
    /// The scheme's name, that of another plain type such as `f64`, or `type 77` for an unknown id.
    /// An id that a fork has reused is unknown too: `type 42, sized unlike q2_0`.
    pub type_name: String,
    /// `None` for a type that qconform does not decode.
    pub scheme: Option<&'static Scheme>,
    /// Elements in a row.
    pub cols: u64,
    /// The product of the other dimensions.
    pub rows: u64,
    /// Zero if there is no scheme.
    pub blocks: u64,
    file: Arc<PathBuf>,
    /// Where the data lies in the file. Empty for a type of unknown size.
    bytes: Range<u64>,
}

/// How many of a tensor's scales are unusual. Each element of a plain float tensor counts as a scale.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// All scales, minimums included.
    pub scales: u64,
    /// Those that a kernel loses if it flushes subnormals.
    pub subnormal: u64,
    /// Infinities and NaNs.
    pub non_finite: u64,
}

impl Census {
    fn add(&mut self, format: &Format, raws: impl ExactSizeIterator<Item = u32> + Clone) {
        let (is_subnormal, is_non_finite) = (format.subnormal_test(), format.non_finite_test());
        self.scales += raws.len() as u64;
        self.subnormal += raws.clone().filter(|&raw| is_subnormal(raw)).count() as u64;
        self.non_finite += raws.filter(|&raw| is_non_finite(raw)).count() as u64;
    }
}

impl Model {
    /// Opens a GGUF file of version 2 or 3. Given any part of a split model, opens them all.
    pub fn open(path: &Path) -> Result<Self, GgufError> {
        Ok(Self { tensors: split::tensors(path)? })
    }

    /// The tensors of all parts, in the order of their records.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// Copies out some of a tensor's blocks. Only that stretch is mapped, and only during the call,
    /// so neither memory nor address space grows with the file.
    ///
    /// # Panics
    /// If `blocks` reaches past [`Tensor::blocks`].
    pub fn read(&self, tensor: &Tensor, blocks: Range<u64>) -> Result<Vec<u8>, GgufError> {
        assert!(blocks.end <= tensor.blocks, "{} has {} blocks", tensor.name, tensor.blocks);
        let Some(scheme) = tensor.scheme.filter(|_| !blocks.is_empty()) else {
            return Ok(Vec::new());
        };
        let at = |block| tensor.bytes.start + block * scheme.block_bytes as u64;
        copy_out(&tensor.file, at(blocks.start)..at(blocks.end))
            .map_err(|problem| GgufError::new(&tensor.file, problem))
    }

    /// Counts the subnormal and non-finite scales of a tensor, streaming it.
    pub fn scale_census(&self, tensor: &Tensor) -> Result<Census, GgufError> {
        self.scale_census_until(tensor, || false)
    }

    fn scale_census_until(
        &self,
        tensor: &Tensor,
        stop: impl Fn() -> bool,
    ) -> Result<Census, GgufError> {
        let mut census = Census::default();
        let Some(scheme) = tensor.scheme.filter(|s| s.values()[0].scale_format().is_some()) else {
            return Ok(census);
        };
        let Anatomy { format, scales, .. } = Anatomy::of(scheme);
        let step = CENSUS_BYTES / scheme.block_bytes;
        for first in (0..tensor.blocks).step_by(step).take_while(|_| !stop()) {
            let bytes = self.read(tensor, first..tensor.blocks.min(first + step as u64))?;
            match scheme.block_bytes {
                // Plain floats are all scale, so reading them must keep up with the disk.
                2 => census
                    .add(format, bytes.as_chunks().0.iter().map(|&x| u16::from_le_bytes(x).into())),
                4 => census.add(format, bytes.as_chunks().0.iter().map(|&x| u32::from_le_bytes(x))),
                size => scales.iter().for_each(|scale| {
                    census.add(format, bytes.chunks_exact(size).map(|block| scale.get(block)));
                }),
            }
        }
        Ok(census)
    }
}

/// What the `qconform` crate shares with this module. It can change in any release.
#[doc(hidden)]
pub mod internal {
    use super::{Census, GgufError, Model, Tensor};

    /// As [`Model::scale_census`], but it ends early, with a part of the count, once `stop` is true.
    pub fn scale_census_until(
        model: &Model,
        tensor: &Tensor,
        stop: impl Fn() -> bool,
    ) -> Result<Census, GgufError> {
        model.scale_census_until(tensor, stop)
    }

    /// Whether nothing is known of the tensor's type, not even its size.
    pub fn is_of_unknown_type(tensor: &Tensor) -> bool {
        tensor.type_name.starts_with("type ")
    }
}

#[expect(unsafe_code, reason = "mapping a file")]
fn copy_out(path: &Path, bytes: Range<u64>) -> Result<Vec<u8>, Problem> {
    let file = File::open(path)?;
    if file.metadata()?.len() < bytes.end {
        return Err(Problem::Shrunk);
    }
    let mut options = memmap2::MmapOptions::new();
    options.offset(bytes.start).len((bytes.end - bytes.start) as usize);
    // SAFETY: the stretch lies inside the file, and the map is only copied from and then dropped.
    // Another process that rewrites the file during the copy changes bytes that may hold any value.
    let map = unsafe { options.map(&file) }?;
    Ok(map.to_vec())
}
