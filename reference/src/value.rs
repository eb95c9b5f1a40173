//! Where a block keeps things: its byte fields, and the values stored in their bits.

use std::ops::Range;

use crate::tables::{Table, sign_mask};
use crate::{ScaleClass, ScaleFormat};

/// A named run of bytes in a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// The customary name, such as `qs`.
    pub name: &'static str,
    /// Bytes from the start of the block.
    pub offset: usize,
    /// Length in bytes.
    pub size: usize,
}

impl Field {
    pub(crate) const fn new(name: &'static str, offset: usize, size: usize) -> Self {
        Self { name, offset, size }
    }

    /// The bytes of the block that this field takes.
    #[inline]
    pub const fn bytes(&self) -> Range<usize> {
        self.offset..self.offset + self.size
    }

    /// Every bit of the field.
    pub(crate) fn all(&self) -> Range<usize> {
        self.bits(0, 8 * self.size)
    }

    /// The `width` bits from bit `first` of the field, read as one little-endian number.
    pub(crate) fn bits(&self, first: usize, width: usize) -> Range<usize> {
        assert!(first + width <= 8 * self.size, "bits past the end of {}", self.name);
        let start = 8 * self.offset + first;
        start..start + width
    }

    /// Item `n` of an array of `width`-bit items dealt across runs of `run` bytes: the first `run`
    /// items take the lowest bits of those bytes, the next `run` items the next bits, and so on.
    pub(crate) fn stripe(&self, n: usize, width: usize, run: usize) -> Range<usize> {
        let per_byte = 8 / width;
        let byte = n / (run * per_byte) * run + n % run;
        self.bits(8 * byte + width * (n / run % per_byte), width)
    }
}

/// One number stored in a block. Every bit of a block belongs to exactly one value.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// The family with the index, such as `d` or `sub_scale[8]`.
    pub name: String,
    /// The name shared by values of one kind, such as `sub_scale`.
    pub family: &'static str,
    /// The place in the family, unless the value is its only member.
    pub index: Option<usize>,
    /// What the value is for.
    pub role: Role,
    /// Bits of the block, where bit `n` is bit `n % 8` of byte `n / 8`. The least significant piece
    /// comes first.
    pub bits: Vec<Range<usize>>,
    pub(crate) meaning: Meaning,
}

/// What a stored value is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A floating-point scale or minimum, or the element of a plain float type.
    Scale(ScaleFormat),
    /// An integer that multiplies a scale or minimum for a group of elements.
    SubScale,
    /// One element's integer; in TQ1_0, a byte of several.
    Code,
    /// The number of a codebook entry, which gives several elements.
    Entry,
    /// The signs of elements, or of the shift that IQ1 adds to them.
    Sign,
    /// A sum kept for dot products, on which no element depends.
    Derived,
}

/// How a value's bits become a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meaning {
    Float(ScaleFormat),
    /// The same, but NaN for every undefined pattern.
    FloatOrNan(ScaleFormat),
    /// `times * raw + plus`.
    Linear {
        times: f64,
        plus: f64,
    },
    /// Two's complement, of this many bits.
    Signed(u32),
    /// An entry of a codebook.
    Lookup(&'static Table),
    /// Eight signs in seven bits.
    EvenSigns,
    /// A fraction of 256, whose base-3 digits less one are the elements.
    Ternary,
}

impl Value {
    pub(crate) fn new(
        family: &'static str,
        index: Option<usize>,
        role: Role,
        bits: &[Range<usize>],
    ) -> Self {
        let name = index.map_or_else(|| family.to_owned(), |index| format!("{family}[{index}]"));
        let meaning = match role {
            Role::Scale(format) => Meaning::Float(format),
            _ => Meaning::Linear { times: 1.0, plus: 0.0 },
        };
        Self { name, family, index, role, bits: bits.to_vec(), meaning }
    }

    /// The number of bits, at most 32.
    #[inline]
    pub fn width(&self) -> usize {
        self.bits.iter().map(Range::len).sum()
    }

    /// The value's bits in `block`, as an unsigned number.
    #[inline(always)]
    pub fn get(&self, block: &[u8]) -> u32 {
        let read = |piece: &Range<usize>| {
            let (at, shift) = window(block, piece);
            load(block, at) >> shift & mask(piece)
        };
        match &self.bits[..] {
            [piece] => read(piece) as u32,
            pieces => pieces.iter().rfold(0, |raw, piece| raw << piece.len() | read(piece)) as u32,
        }
    }

    /// Calls `visit(n, raw)` with the value's bits in each of `blocks`.
    #[inline]
    pub(crate) fn get_each(
        &self,
        blocks: &[u8],
        block_bytes: usize,
        mut visit: impl FnMut(usize, u32),
    ) {
        let blocks = blocks.chunks_exact(block_bytes).enumerate();
        match self.bits[..] {
            [Range { start, end }] if start % 8 == 0 && end == start + 8 => {
                blocks.for_each(|(n, block)| visit(n, block[start / 8].into()))
            }
            _ => blocks.for_each(|(n, block)| visit(n, self.get(block))),
        }
    }

    /// Stores the low [`width`](Self::width) bits of `raw`, and leaves the rest of `block` alone.
    #[inline]
    pub fn set(&self, block: &mut [u8], raw: u32) {
        // Most scales are two whole bytes, and the generator sets one in every block.
        if let [Range { start, end }] = self.bits[..]
            && start % 8 == 0
            && end == start + 16
        {
            return block[start / 8..][..2].copy_from_slice(&(raw as u16).to_le_bytes());
        }
        let mut raw = u64::from(raw);
        for piece in &self.bits {
            let (at, shift) = window(block, piece);
            let word = load(block, at);
            store(block, at, word ^ (word ^ raw << shift) & mask(piece) << shift);
            raw >>= piece.len();
        }
    }

    /// What `raw` stands for in the formula: the scale, the code less its offset, and so on. A value
    /// that stands for several numbers (a grid entry, a sign code, a ternary byte) gives `raw` back.
    #[inline]
    pub fn number(&self, raw: u32) -> f64 {
        if self.is_packed() { raw.into() } else { self.lane(raw, 0) }
    }

    /// Whether the value stands for several numbers.
    pub(crate) fn is_packed(&self) -> bool {
        match self.meaning {
            Meaning::Lookup(table) => table.width > 1,
            Meaning::EvenSigns | Meaning::Ternary => true,
            Meaning::Float(_)
            | Meaning::FloatOrNan(_)
            | Meaning::Linear { .. }
            | Meaning::Signed(_) => false,
        }
    }

    /// Number `lane` of those that `raw` stands for.
    #[inline(always)]
    pub(crate) fn lane(&self, raw: u32, lane: usize) -> f64 {
        match self.meaning {
            Meaning::FloatOrNan(format) if format.class(raw) == ScaleClass::Undefined => f64::NAN,
            Meaning::Float(format) | Meaning::FloatOrNan(format) => format.number(raw),
            Meaning::Linear { times, plus } => times * f64::from(raw) + plus,
            Meaning::Signed(width) => ((raw << (32 - width)) as i32 >> (32 - width)).into(),
            Meaning::Lookup(table) => table.values[raw as usize * table.width + lane].into(),
            Meaning::EvenSigns => 1.0 - 2.0 * f64::from(sign_mask(raw) >> lane & 1),
            Meaning::Ternary => f64::from(raw * 3_u32.pow(lane as u32 + 1) / 256 % 3) - 1.0,
        }
    }

    /// What [`lane`](Self::lane) computes, with the value's name for its raw bits.
    pub(crate) fn notation(&self, lane: usize) -> String {
        let name = &self.name;
        match self.meaning {
            Meaning::Float(ScaleFormat::E8m0) => format!("2^({name} - 128)"),
            Meaning::Float(ScaleFormat::Ue4m3) | Meaning::FloatOrNan(ScaleFormat::Ue4m3) => {
                format!("ue4m3({name}) / 2")
            }
            Meaning::Float(_)
            | Meaning::FloatOrNan(_)
            | Meaning::Linear { times: 1.0, plus: 0.0 } => name.clone(),
            Meaning::Linear { times: 1.0, plus } => format!("({name} - {})", -plus),
            Meaning::Linear { times, plus } if times < 0.0 => {
                format!("({plus} - {} * {name})", -times)
            }
            Meaning::Linear { times, plus } if plus < 0.0 => {
                format!("({times} * {name} - {})", -plus)
            }
            Meaning::Linear { times, plus } => format!("({times} * {name} + {plus})"),
            Meaning::Signed(_) => format!("signed({name})"),
            Meaning::Lookup(table) if table.width == 1 => format!("{}[{name}]", table.name),
            Meaning::Lookup(table) => format!("{}[{name}][{lane}]", table.name),
            Meaning::EvenSigns => format!("(1 - 2 * (ksigns_iq2xs[{name}] >> {lane} & 1))"),
            Meaning::Ternary => format!("(({name} * 3^{} >> 8) % 3 - 1)", lane + 1),
        }
    }

    /// The format, if this is a scale.
    #[inline]
    pub fn scale_format(&self) -> Option<ScaleFormat> {
        match self.role {
            Role::Scale(format) => Some(format),
            _ => None,
        }
    }
}

/// Where eight bytes that hold `piece` start, and the piece's first bit in them. Neighbouring values
/// get the same eight, since a processor is slow to load what overlaps a recent store only in part.
#[inline(always)]
fn window(block: &[u8], piece: &Range<usize>) -> (usize, usize) {
    assert!(piece.end <= 8 * block.len(), "the block is too short for the value");
    let at = (piece.start / 32 * 4).min(block.len().saturating_sub(8));
    (at, piece.start - 8 * at)
}

#[inline(always)]
fn mask(piece: &Range<usize>) -> u64 {
    (1 << (piece.end - piece.start)) - 1
}

/// Eight bytes from `at`, or all of a shorter block.
#[inline(always)]
fn load(block: &[u8], at: usize) -> u64 {
    match block[at..].first_chunk() {
        Some(bytes) => u64::from_le_bytes(*bytes),
        None => block.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

#[inline(always)]
fn store(block: &mut [u8], at: usize, word: u64) {
    match block[at..].first_chunk_mut() {
        Some(bytes) => *bytes = word.to_le_bytes(),
        None => (0..).zip(block).for_each(|(n, byte)| *byte = (word >> (8 * n)) as u8),
    }
}

/// A block as a kernel reads it: rightly, if it is plain bytes.
pub(crate) trait Reading: Copy {
    fn raw(self, value: &Value) -> u32;
}

impl Reading for &[u8] {
    #[inline(always)]
    fn raw(self, value: &Value) -> u32 {
        value.get(self)
    }
}
