//! What a kernel's buffers hold.

use qconform_reference::Scheme;
use serde::{Deserialize, Serialize};

use super::{OperandName, SchemeName};
use crate::case::{DST, Operand};
use crate::formula::Formula;

/// Something that a buffer holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Item {
    Operand(#[serde(with = "OperandName")] Operand),
    /// One field of every block of `src` or `dst`. `field` indexes the scheme's fields.
    Plane {
        #[serde(with = "OperandName")]
        of: Operand,
        field: usize,
        steps: Vec<Reorder>,
    },
    /// An operand in a scheme of its own, other than block after block at its own strides: activations,
    /// attention's values, or a quantiser's output in groups.
    Activations {
        #[serde(with = "OperandName")]
        of: Operand,
        #[serde(with = "SchemeName")]
        scheme: &'static Scheme,
        form: Form,
    },
    /// Each group's scale, once for every `per` elements.
    Scales {
        per: usize,
    },
    /// Each group's minimum, once for every `per` elements.
    Mins {
        per: usize,
    },
    /// How often the indices name each expert, as i32.
    Counts,
    /// A table of the reference, by name.
    Table(String),
    /// A buffer that one step writes and later ones read.
    Named {
        name: String,
        holds: Box<Passed>,
    },
    /// The buffer that holds the scalars.
    Params,
    Unused,
    /// Bytes of OpenCL's local memory, or of CUDA's dynamic shared memory.
    Local(Formula),
}

/// How blocks of activations are arranged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    /// Without gaps, in groups of this many blocks: all that comes before their codes, then the rest.
    Groups(usize),
    /// One field of every block.
    Plane { field: usize, steps: Vec<Reorder> },
}

/// What a named buffer holds once the first step that binds it has run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Passed {
    /// An input in another form, without gaps.
    Input(Item),
    /// This many outputs in f32 and without gaps, which add up to the right one.
    Parts(Formula),
    /// Bytes of which nothing is known. They start as zeros or as poison.
    Bytes { count: Formula, is_zeroed: bool },
}

/// A change to a plane. Its sizes divide the field's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reorder {
    /// From f16 to f32. It is the first step, or none.
    Widen,
    Unshuffle {
        bits: usize,
        run: usize,
    },
    /// Within each tile of that many rows, or else each batch.
    Transpose {
        unit: usize,
        tile: Option<usize>,
    },
}

impl Item {
    /// The operand that this item is, or is a part of.
    pub fn operand(&self) -> Option<Operand> {
        match self {
            Self::Operand(of) | Self::Plane { of, .. } | Self::Activations { of, .. } => Some(*of),
            Self::Scales { .. } | Self::Mins { .. } => Some(DST),
            Self::Counts
            | Self::Table(_)
            | Self::Named { .. }
            | Self::Params
            | Self::Unused
            | Self::Local(_) => None,
        }
    }

    /// Whether it is the job's output, or a part of that.
    pub fn is_output(&self) -> bool {
        self.operand() == Some(DST)
    }

    /// Whether the subject writes it.
    pub fn is_written(&self) -> bool {
        self.is_output() || matches!(self, Self::Named { .. })
    }

    /// The input that a named buffer should come to hold, or else the item itself.
    pub fn content(&self) -> &Self {
        match self {
            Self::Named { holds, .. } => match &**holds {
                Passed::Input(input) => input,
                Passed::Parts(_) | Passed::Bytes { .. } => self,
            },
            _ => self,
        }
    }

    /// If it is a plane: the bytes that each block has in it, and its steps. `scheme` is the job's.
    pub fn plane(&self, scheme: &Scheme) -> Option<(usize, &[Reorder])> {
        let (size, steps) = match self {
            Self::Plane { field, steps, .. } => (scheme.fields[*field].size, steps),
            Self::Activations { scheme, form: Form::Plane { field, steps }, .. } => {
                (scheme.fields[*field].size, steps)
            }
            _ => return None,
        };
        Some((if steps.contains(&Reorder::Widen) { 2 * size } else { size }, steps))
    }

    /// The item as a manifest names it, without its steps. `scheme` is the job's.
    pub fn label(&self, scheme: &Scheme) -> String {
        match self {
            Self::Operand(of) | Self::Activations { of, form: Form::Groups(_), .. } => {
                of.to_string()
            }
            Self::Plane { of, field, .. } => format!("{of}.{}", scheme.fields[*field].name),
            Self::Activations { of, scheme, form: Form::Plane { field, .. } } => {
                format!("{of}.{}", scheme.fields[*field].name)
            }
            Self::Scales { .. } => "scales".to_owned(),
            Self::Mins { .. } => "mins".to_owned(),
            Self::Counts => "counts".to_owned(),
            Self::Table(name) => format!("table:{name}"),
            Self::Named { name, .. } => name.clone(),
            Self::Params => "params".to_owned(),
            Self::Unused => "unused".to_owned(),
            Self::Local(_) => "local".to_owned(),
        }
    }
}

impl Passed {
    /// The formula that its size depends on.
    pub fn formula(&self) -> Option<&Formula> {
        match self {
            Self::Input(_) => None,
            Self::Parts(count) | Self::Bytes { count, .. } => Some(count),
        }
    }
}
