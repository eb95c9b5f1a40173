//! A scheme, and all that follows from its formula: stored values, dependencies and decoding.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use crate::fast::Decoder;
use crate::formula::{Factor, Formula};
use crate::quantiser::{Fit, Rule, Ties};
use crate::value::Meaning;
use crate::{Field, ScaleClass, ScaleFormat, Value, schemes};

/// One of ggml's storage types.
pub struct Scheme {
    /// The name, in lower case.
    pub name: &'static str,
    /// The type's number in a GGUF file.
    pub ggml_id: u32,
    /// Elements in a block.
    pub block_len: usize,
    /// Bytes in a block.
    pub block_bytes: usize,
    /// The block's bytes, in order and without gaps.
    pub fields: &'static [Field],
    formula: fn(usize) -> Formula,
    max_weight: u32,
    window: Option<(i32, i32)>,
    group_len: Option<usize>,
    derived: Option<Derived>,
    /// How floats become a block, if that has one answer.
    pub(crate) rule: Option<Rule>,
    /// Without one, the formula serves.
    pub(crate) fast: Option<Decoder>,
    description: OnceLock<Description>,
}

/// Values that are computed from the others.
#[derive(Clone, Copy)]
pub(crate) struct Derived {
    pub values: fn() -> Vec<Value>,
    pub fill: fn(&mut [u8]),
}

/// The formula of every element, and what they say together.
struct Description {
    formulas: Vec<Formula>,
    values: Vec<Value>,
    depends: Vec<Vec<usize>>,
    scales: Vec<(usize, ScaleFormat)>,
}

impl Scheme {
    /// The scheme of this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Scheme> {
        schemes().iter().copied().find(|scheme| scheme.name.eq_ignore_ascii_case(name))
    }

    /// The scheme with this number in a GGUF file.
    pub fn with_ggml_id(id: u32) -> Option<&'static Scheme> {
        schemes().iter().copied().find(|scheme| scheme.ggml_id == id)
    }

    /// Whether a block holds several elements, as opposed to one plain number.
    pub fn is_quantised(&self) -> bool {
        self.block_len > 1
    }

    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The stored values: scales, then each other family in the formula's order, then derived ones.
    /// An affine scheme's scale is value 0 and its minimum value 1.
    pub fn values(&self) -> &[Value] {
        &self.description().values
    }

    /// The places in [`values`](Self::values) of those that element `i` is made from.
    pub fn depends(&self, i: usize) -> &[usize] {
        &self.description().depends[i]
    }

    /// Element `i` of `block`. Every NaN comes back with the same bits.
    pub fn element(&self, block: &[u8], i: usize) -> f32 {
        let exact = self.formula(i).exact(block);
        if exact.is_nan() { QUIET_NAN } else { exact as f32 }
    }

    /// Element `i`'s formula with the numbers of `block`: `d 1.0 * sub_scale[8] -3 * code 2`.
    pub fn explain(&self, block: &[u8], i: usize) -> String {
        self.formula(i).text(|factor| factor.explain(block))
    }

    /// Element `i`'s formula in terms of stored values: `d * (sub_scale[8] - 32) * (code[128] - 4)`.
    pub fn notation(&self, i: usize) -> String {
        self.formula(i).text(Factor::notation)
    }

    /// Decodes by the formula, slowly. [`fast::decode`](crate::fast::decode) gives the same.
    ///
    /// # Panics
    ///
    /// Unless `blocks` is whole blocks and `out` has one place for each of their elements.
    pub fn decode(&self, blocks: &[u8], out: &mut [f32]) {
        self.assert_sizes(blocks, out.len());
        for (block, out) in
            blocks.chunks_exact(self.block_bytes).zip(out.chunks_exact_mut(self.block_len))
        {
            for (i, element) in out.iter_mut().enumerate() {
                *element = self.element(block, i);
            }
        }
    }

    /// Makes the derived fields of `block` agree with the rest.
    #[inline]
    pub fn derive(&self, block: &mut [u8]) {
        if let Some(derived) = self.derived {
            (derived.fill)(block);
        }
    }

    /// The name of the [`table`](crate::table) that the scheme's codes or entries index.
    pub fn codebook(&self) -> Option<&'static str> {
        self.formula(0).values().find_map(|value| match value.meaning {
            Meaning::Lookup(table) => Some(table.name),
            _ => None,
        })
    }

    /// For an affine scheme, the exponent gaps at which no sum rounds. The gap is the minimum's f16
    /// exponent field less the scale's, with a field of 0 read as 1.
    pub fn window(&self) -> Option<RangeInclusive<i32>> {
        self.window.map(|(low, high)| low..=high)
    }

    /// The largest weight under scales of one, counted in the smallest step between weights and
    /// with offsets added, not subtracted. It bounds the partial sums of any mat-vec kernel.
    pub fn max_weight(&self) -> u32 {
        self.max_weight
    }

    /// The elements that share an effective scale and minimum, if the `scales` operation applies.
    pub fn group_len(&self) -> Option<usize> {
        self.group_len
    }

    /// Whether no scale of `block` is undefined.
    #[inline]
    pub fn is_judged(&self, block: &[u8]) -> bool {
        self.scales().all(|(scale, format)| format.class(scale.get(block)) != ScaleClass::Undefined)
    }

    #[inline]
    pub(crate) fn formula(&self, i: usize) -> &Formula {
        &self.description().formulas[i]
    }

    #[inline]
    pub(crate) fn scales(&self) -> impl Iterator<Item = (&Value, ScaleFormat)> + Clone {
        let description = self.description();
        description.scales.iter().map(|&(place, format)| (&description.values[place], format))
    }

    #[track_caller]
    pub(crate) fn assert_sizes(&self, blocks: &[u8], elements: usize) {
        assert!(
            blocks.len().is_multiple_of(self.block_bytes)
                && blocks.len() / self.block_bytes * self.block_len == elements,
            "{} bytes of {} are not {elements} elements",
            blocks.len(),
            self.name,
        );
    }

    #[inline]
    fn description(&self) -> &Description {
        self.description.get_or_init(|| self.describe())
    }

    fn describe(&self) -> Description {
        let formulas: Vec<_> = (0..self.block_len).map(self.formula).collect();
        let families: Vec<_> = formulas[0].values().map(|value| value.family).collect();
        let key = |value: &Value| {
            let family = families.iter().position(|&family| family == value.family);
            (value.scale_format().is_none(), family, value.index)
        };

        let mut read: Vec<_> = formulas.iter().flat_map(Formula::values).collect();
        read.sort_by_cached_key(|value| key(value));
        read.dedup();
        let place = |value| read.partition_point(|other| key(other) < key(value));
        let depends =
            formulas.iter().map(|formula| formula.values().map(place).collect()).collect();
        let scales = read.iter().map_while(|value| value.scale_format()).enumerate().collect();

        let mut values: Vec<_> = read.into_iter().cloned().collect();
        values.extend(self.derived.iter().flat_map(|derived| (derived.values)()));
        Description { formulas, values, depends, scales }
    }
}

/// What the files in `schemes/` build a scheme with.
impl Scheme {
    pub(crate) const fn new(
        name: &'static str,
        ggml_id: u32,
        block_len: usize,
        fields: &'static [Field],
        formula: fn(usize) -> Formula,
    ) -> Self {
        Self {
            name,
            ggml_id,
            block_len,
            block_bytes: fields[fields.len() - 1].bytes().end,
            fields,
            formula,
            max_weight: 1,
            window: None,
            group_len: None,
            derived: None,
            rule: None,
            fast: None,
            description: OnceLock::new(),
        }
    }

    pub(crate) const fn with_max_weight(mut self, weight: u32) -> Self {
        self.max_weight = weight;
        self
    }

    pub(crate) const fn with_window(mut self, gaps: RangeInclusive<i32>) -> Self {
        self.window = Some((*gaps.start(), *gaps.end()));
        self
    }

    pub(crate) const fn with_groups_of(mut self, elements: usize) -> Self {
        self.group_len = Some(elements);
        self
    }

    pub(crate) const fn with_quantiser(mut self, fit: Fit, ties: Ties) -> Self {
        self.rule = Some(Rule { fit, ties });
        self
    }

    pub(crate) const fn with_fast(mut self, decoder: Decoder) -> Self {
        self.fast = Some(decoder);
        self
    }

    pub(crate) const fn with_derived(mut self, derived: Derived) -> Self {
        self.derived = Some(derived);
        self
    }
}

/// Processors disagree on the sign of a NaN that they make, and digests must not.
const QUIET_NAN: f32 = f32::from_bits(0x7fc0_0000);

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name)
    }
}

impl PartialEq for Scheme {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Scheme {}

impl Hash for Scheme {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
