//! `replay.json`. Later releases may add keys, but must keep reading these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::case::{self, Exactness, Operand, Shape, Slack};
use crate::op::{self, Op};

/// The newest format that this release reads, and the one that it writes.
pub(super) const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub format: u32,
    /// The release that wrote it.
    pub version: String,
    pub id: String,
    pub scheme: String,
    /// The operation of an engine. A kernel has its own in its manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    /// How the engine was asked for it, if there are several ways.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<String>,
    /// The scheme of an engine's values in attention, if it is not that of its keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub v_scheme: Option<String>,
    /// The most that an engine's manifest let its products narrow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arithmetic: Option<String>,
    /// `wgpu`, `vulkan`, `opencl`, `cuda`, `exec`, `library`, `ggml`, `serve` or `python`.
    pub backend: String,
    /// For the last two: the keys of a manifest that describe the job, but not its subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<toml::Table>,
    /// The program or library, or an engine's variables and folder, for the reader to see. It is never started from here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    pub verdict: String,
    pub diagnosis: Vec<String>,
    pub device: Device,
    pub strict: bool,
    pub profile: String,
    /// As text, since JSON's readers round large numbers.
    pub seed: String,
    /// The failing case. Without one, the whole job is run with `profile` and `seed`.
    pub case: Option<Case>,
    /// For the reader: a replay works the launch out again, since a fixed kernel may differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Device {
    pub name: String,
    pub driver: String,
    pub compiler: String,
}

/// A shape. The blocks, indices and activations lie beside it in files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Case {
    /// Blocks in a row, rows, `ne2` and `ne3`.
    pub extents: [u32; 4],
    /// The operation's own extents.
    pub ids: [u32; 3],
    /// By operand: the room before it, then that added to each stride, in steps of its items.
    #[serde(default)]
    pub slack: BTreeMap<String, [u32; 5]>,
    /// By operand: the dimension that trades places with the next in memory.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub swapped: BTreeMap<String, usize>,
    #[serde(default)]
    pub exactness: Exactness,
    /// What the inputs of a product were made for, if that narrows anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arithmetic: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub entry: String,
    pub threads: [u64; 3],
    pub local: Option<[u32; 3]>,
    /// The bits of each scalar, in hexadecimal.
    pub scalars: BTreeMap<String, String>,
    pub buffers: Vec<Buffer>,
    /// Where in the whole output `expected.bin` and `actual.bin` start, in bytes.
    pub outputs_from: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Buffer {
    pub bytes: usize,
    /// The byte at which each item starts.
    pub holds: BTreeMap<String, usize>,
    /// What it holds before the launch, unless that is too large to keep.
    pub file: Option<String>,
}

impl Case {
    pub(super) fn of(&case::Case { ref shape, exactness, arithmetic, .. }: &case::Case) -> Self {
        let room = |operand: Operand| {
            let Slack { offset, gaps: [a, b, c, d], .. } = shape.slack(operand);
            (operand.name.to_owned(), [offset, a, b, c, d].map(|count| count as u32))
        };
        Self {
            extents: [shape.row_blocks, shape.rows, shape.ne2, shape.ne3].map(|count| count as u32),
            ids: shape.own.map(|count| count as u32),
            slack: op::operands().map(room).filter(|(_, room)| *room != [0; 5]).collect(),
            swapped: op::operands()
                .map(|operand| (operand.name.to_owned(), shape.slack(operand).swap))
                .filter(|(_, swap)| *swap > 0)
                .collect(),
            exactness,
            arithmetic: (arithmetic != Default::default()).then(|| arithmetic.to_string()),
        }
    }

    /// The shape, or what is wrong with it.
    pub(super) fn shape(&self, op: Op) -> Result<Shape, String> {
        /// Bounds far above any planned shape, and far below where sizes could overflow.
        const MAX_ITEMS: f64 = (1 << 28) as f64;
        const MAX_OFFSET: u32 = 1 << 25;
        const SMALL_GAP: u32 = 64;
        const MAX_BLOCK_LEN: usize = 256;
        const MAX_SPAN: f64 = (1_u64 << 31) as f64;
        const MAX_GAP: u32 = 1 << 25;

        let [row_blocks, rows, ne2, ne3] = self.extents.map(|count| count as usize);
        let mut shape = Shape {
            ne2,
            ne3,
            own: self.ids.map(|count| count as usize),
            ..Shape::matrix(row_blocks, rows)
        };
        let counts = [row_blocks, rows.max(shape.own[0]), ne2, ne3];
        if self.extents.contains(&0)
            || self.ids.contains(&0)
            || counts.iter().map(|&n| n as f64).product::<f64>() > MAX_ITEMS
        {
            return Err(format!("its extents must be from 1, and span at most {MAX_ITEMS} blocks"));
        }
        let mut fitted = shape;
        op.facts().own_extents.iter().for_each(|own| (own.fit)(&mut fitted, true));
        if fitted != shape || shape.own.iter().map(|&n| n as f64).product::<f64>() > MAX_ITEMS {
            return Err(
                "its ids have more batches than its source, or its extents do not agree".to_owned()
            );
        }
        for (name, &[offset, ref gaps @ ..]) in &self.slack {
            let operand =
                op::operand(name).ok_or_else(|| format!("`{name}` in its slack is no operand"))?;
            let extents = [row_blocks * MAX_BLOCK_LEN, counts[1], ne2, ne3];
            let span = extents
                .into_iter()
                .zip(gaps)
                .fold(1.0, |below, (extent, &gap)| (below + f64::from(gap)) * extent as f64);
            if span > MAX_SPAN && gaps.iter().any(|&gap| gap > SMALL_GAP) {
                return Err(format!("the strides of {name} span more than {MAX_SPAN} items"));
            }
            if offset > MAX_OFFSET || gaps.iter().any(|&gap| gap > MAX_GAP) {
                return Err(format!(
                    "the slack of {name} is over {MAX_OFFSET} for the offset, or {MAX_GAP} for a stride"
                ));
            }
            *shape.slack_mut(operand) =
                Slack { offset: offset as usize, gaps: gaps.map(|gap| gap as usize), swap: 0 };
        }
        for operand in op::operands() {
            shape.slack_mut(operand).swap =
                self.swapped.get(operand.name).map_or(0, |&swap| swap.min(3));
        }
        Ok(shape)
    }
}
