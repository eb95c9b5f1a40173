//! A scheme's stored values sorted by role, and the ways to set a block's scales.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

use qconform_reference::{Role, Scheme, Value, schemes};

use crate::draw::Draw;
use crate::format::Format;

/// Under these exponents, every scheme's products are normal f16 numbers.
const MODERATE: RangeInclusive<i32> = -9..=1;

/// Values are named by their place in [`Scheme::values`].
pub(crate) struct Anatomy {
    pub(crate) scheme: &'static Scheme,
    /// Shared by all the scales.
    pub(crate) format: Format,
    /// The scheme's first values. The element of a plain type counts as its scale, and in an affine
    /// scheme the second is the minimum.
    pub(crate) scales: &'static [Value],
    pub(crate) sub_scales: Vec<usize>,
    /// Codes and codebook entries.
    pub(crate) codes: Vec<usize>,
    pub(crate) signs: Vec<usize>,
    pub(crate) window: Option<RangeInclusive<i32>>,
    feeds: Vec<Vec<usize>>,
}

impl Anatomy {
    pub(crate) fn of(scheme: &'static Scheme) -> &'static Self {
        static ALL: LazyLock<HashMap<&str, OnceLock<Anatomy>>> = LazyLock::new(|| {
            schemes().iter().map(|&scheme| (scheme.name, OnceLock::new())).collect()
        });
        ALL[scheme.name].get_or_init(|| Self::new(scheme))
    }

    fn new(scheme: &'static Scheme) -> Self {
        let values = scheme.values();
        let scales = values.iter().filter(|value| value.scale_format().is_some()).count().max(1);
        let with = |roles: &[Role]| {
            (scales..values.len()).filter(|&place| roles.contains(&values[place].role)).collect()
        };
        let mut feeds = vec![Vec::new(); values.len()];
        for i in 0..scheme.block_len {
            scheme.depends(i).iter().for_each(|&place| feeds[place].push(i));
        }
        Self {
            scheme,
            format: Format::of(&values[0]),
            scales: &values[..scales],
            sub_scales: with(&[Role::SubScale]),
            codes: with(&[Role::Code, Role::Entry]),
            signs: with(&[Role::Sign]),
            window: scheme.window(),
            feeds,
        }
    }

    /// The elements that depend on a value.
    pub(crate) fn feeds(&self, place: usize) -> &[usize] {
        &self.feeds[place]
    }

    /// Sorts values into sets that can stand in for each other: one family, feeding equally many elements.
    pub(crate) fn families(&self, places: &[usize]) -> Vec<Vec<usize>> {
        let kind = |place: usize| (self.scheme.values()[place].family, self.feeds(place).len());
        let mut places = places.to_vec();
        places.sort_by_key(|&place| kind(place));
        places.chunk_by(|&a, &b| kind(a) == kind(b)).map(<[_]>::to_vec).collect()
    }

    /// Whether a new scale calls for new derived fields.
    pub(crate) fn scales_feed_derived_fields(&self) -> bool {
        let derived_under = |exponent| {
            let mut block = vec![1; self.scheme.block_bytes];
            self.scales[0].set(&mut block, self.format.compose(false, exponent, 0));
            self.scheme.derive(&mut block);
            self.scales[0].set(&mut block, 0);
            block
        };
        derived_under(0) != derived_under(1)
    }

    /// Whether the block is affine and no sum in it can round.
    pub(crate) fn is_inside_window(&self, block: &[u8]) -> bool {
        let exponent = |scale: usize| self.format.exponent(self.scales[scale].get(block));
        self.window.as_ref().is_some_and(|window| window.contains(&(exponent(1) - exponent(0))))
    }

    /// The exponents that keep the other scale of an affine pair inside the window.
    pub(crate) fn partner_exponents(&self, scale: usize, raw: u32) -> RangeInclusive<i32> {
        let (low, high) = self.window.clone().map_or((0, 0), RangeInclusive::into_inner);
        let own = self.format.exponent(raw);
        let wanted = if scale == 0 { own + low..=own + high } else { own - high..=own - low };
        overlap(&wanted, &self.format.exponents)
    }

    /// Gives one scale the pattern `raw`, and the others random patterns that keep results exact.
    #[inline]
    pub(crate) fn set_scales_around(
        &self,
        scale: usize,
        raw: u32,
        draw: &mut Draw,
        block: &mut [u8],
    ) {
        for (index, value) in self.scales.iter().enumerate() {
            let raw = match self.window {
                _ if index == scale => raw,
                Some(_) => self.partner(scale, raw, draw),
                None => self.format.any_exact(draw),
            };
            value.set(block, raw);
        }
    }

    fn partner(&self, scale: usize, raw: u32, draw: &mut Draw) -> u32 {
        let exponent = draw.within(self.partner_exponents(scale, raw));
        let bits = draw.word();
        let partner = self.format.compose(bits & 1 == 1, exponent, bits);
        // Subnormals share the lowest binade's place in the window.
        let subnormal = exponent == *self.format.exponents.start() && bits & 2 == 2;
        if subnormal { self.format.without_exponent(partner) } else { partner }
    }

    /// Gives blocks non-zero scales, each unlike the one before, whose results are exact in f32 and
    /// within the range of f16. Fills in derived fields.
    pub(crate) fn set_moderate_scales(&self, draw: &mut Draw, blocks: &mut [u8]) {
        let plain = -9..=14;
        let wanted = if self.scheme.is_quantised() { &MODERATE } else { &plain };
        let moderate = overlap(wanted, &self.format.exponents);
        let mut previous = 0;
        for block in blocks.chunks_exact_mut(self.scheme.block_bytes) {
            for (index, scale) in self.scales.iter().enumerate() {
                let exponents = match (&self.window, index) {
                    (Some(_), 1) => overlap(&moderate, &self.partner_exponents(0, previous)),
                    _ => moderate.clone(),
                };
                previous = loop {
                    let (exponent, bits) = (draw.within(exponents.clone()), draw.word());
                    let raw = self.format.compose(bits & 1 == 1, exponent, bits);
                    if raw != previous {
                        break raw;
                    }
                };
                scale.set(block, previous);
            }
            self.scheme.derive(block);
        }
    }
}

pub(crate) fn overlap(a: &RangeInclusive<i32>, b: &RangeInclusive<i32>) -> RangeInclusive<i32> {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

/// The bits that stand for `number` in a value that is no scale, if any do.
pub(crate) fn raw_for(value: &Value, number: f64) -> Option<u32> {
    (0..1 << value.width()).find(|&raw| value.number(raw) == number)
}
