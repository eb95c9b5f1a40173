//! The floats that a quantiser is sent, a block's worth at a time.

use qconform_reference::ScaleFormat;
use qconform_reference::internal::{Grid, Quantiser};

use crate::draw::{Draw, Key};
use crate::ordinary::{activation, uniform};
use crate::spare::power_of_two;

/// The largest f16.
const F16_MAX: f32 = 65_504.0;
/// How many kinds of block [`FloatStyle::Special`] has.
const SPECIAL_KINDS: usize = 12;

/// What a run of blocks is there to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatStyle {
    /// Every code at every position, and the extreme at every position in both signs. The scale is exact, and
    /// numbers lie up to 3/8 of a step from their level, so all right quantisers agree.
    Codes,
    /// Numbers on each side of a boundary between two codes, from a quarter of a step to 2^-14 of one away.
    Boundaries,
    /// Numbers on a boundary, and blocks whose extreme occurs in both signs.
    Ties,
    /// Blocks of zeros, of one number and of one sign, and extremes that nearly tie.
    Special,
    /// Scales of every exponent, and scales on each side of a boundary between two f16s.
    Scales,
    /// Gaussian numbers with outliers.
    Ordinary,
    /// Mostly `Codes`, with a few blocks of each other style.
    Mixed,
}

/// The inputs of one quantiser.
pub struct Floats<'a> {
    quantiser: &'a Quantiser,
    grid: Grid,
    has_f16_scale: bool,
}

impl<'a> Floats<'a> {
    /// Those of this quantiser.
    pub fn new(quantiser: &'a Quantiser) -> Self {
        let has_f16_scale = quantiser.scheme().values()[0].scale_format() == Some(ScaleFormat::F16);
        Self { quantiser, grid: quantiser.grid(), has_f16_scale }
    }

    /// How many blocks it takes to show all that a style is for.
    pub fn blocks(&self, style: FloatStyle) -> usize {
        let (levels, len) = (self.grid.levels.len(), self.quantiser.scheme().block_len);
        match style {
            FloatStyle::Codes => 4 * levels.max(len),
            FloatStyle::Special => 4 * SPECIAL_KINDS * 32,
            _ => (1 << 16) / len,
        }
    }

    /// Fills `x` with a style's blocks from number `first` on.
    pub fn fill(&self, style: FloatStyle, seed: u64, first: usize, x: &mut [f32]) {
        let scheme = self.quantiser.scheme();
        let draw = &mut Key::new(seed, scheme, "floats").stream(first as u64);
        for (number, x) in (first..).zip(x.chunks_exact_mut(scheme.block_len)) {
            if style == FloatStyle::Mixed {
                let others = [FloatStyle::Boundaries, FloatStyle::Special, FloatStyle::Scales];
                let style = others.get(draw.below(16)).copied().unwrap_or(FloatStyle::Codes);
                self.block(style, draw.bits(20) as usize, draw, x);
            } else {
                self.block(style, number, draw, x);
            }
        }
    }

    fn block(&self, style: FloatStyle, number: usize, draw: &mut Draw, x: &mut [f32]) {
        let Grid { levels, reach, .. } = &self.grid;
        let exponent = draw.within(-10..=0);
        // With four bits, any level times the scale is an f16.
        let mut scale = power_of_two(exponent) * (8 + draw.below(8)) as f32 / 8.0;
        match style {
            FloatStyle::Codes | FloatStyle::Mixed => self.near_levels(number, 3.0 / 8.0, draw, x),
            FloatStyle::Boundaries | FloatStyle::Ties => {
                let is_tie = style == FloatStyle::Ties;
                // Past the last level is a boundary too, where a code has to be clamped.
                let ends = [&[reach.0][..], levels, &[reach.1]].concat();
                for x in x.iter_mut() {
                    let below = draw.below(ends.len() - 1);
                    let (low, high) = (ends[below], ends[below + 1]);
                    let away = if is_tie {
                        0.0
                    } else {
                        signed(power_of_two(draw.within(-14..=-2)), draw)
                    };
                    *x = self.inside(low.midpoint(high) + away * (high - low));
                }
                if is_tie {
                    scale = power_of_two(exponent);
                    x[draw.below(x.len())] = [reach.0, reach.1][draw.below(2)];
                }
            }
            FloatStyle::Scales => {
                self.near_levels(number, 0.0, draw, x);
                scale = self.any_scale(number, draw);
            }
            FloatStyle::Special => return self.special(number, scale, draw, x),
            FloatStyle::Ordinary => {
                let gain = scale * (1.0 + uniform(draw));
                return x.fill_with(|| gain * activation(number as u64, draw));
            }
        }
        // Each round of the levels has its anchors two places further on.
        let (len, round) = (x.len(), number / levels.len());
        let place = if style == FloatStyle::Codes && levels.len() > len {
            number + 2 * round
        } else {
            number / 2
        };
        for (at, &anchor) in self.grid.anchors.iter().enumerate() {
            x[(place + at * (1 + number / (2 * len) % (len - 1))) % len] = anchor;
        }
        let is_negated = if levels.len() > len { round % 2 == 1 } else { number % 2 == 1 };
        self.stretch(scale, is_negated, style == FloatStyle::Scales, draw, x);
    }

    /// Every level comes to every position as `number` goes through the levels.
    fn near_levels(&self, number: usize, most: f32, draw: &mut Draw, x: &mut [f32]) {
        let levels = &self.grid.levels;
        // Two blocks in a row differ in sign, and must not both miss a level for that.
        let (mut place, step) = (
            if levels.len() > x.len() { number } else { number / 2 } % levels.len(),
            1 + number / (2 * levels.len()) % (levels.len() - 1),
        );
        for x in x {
            let word = draw.word();
            let towards = if word & 1 == 0 {
                place.saturating_sub(1)
            } else {
                (place + 1).min(levels.len() - 1)
            };
            let share = most * (word >> 8) as f32 * power_of_two(-24);
            *x = self.inside(levels[place] + share * (levels[towards] - levels[place]));
            place += step;
            place -= if place >= levels.len() { levels.len() } else { 0 };
        }
    }

    /// A level that leaves the anchors as the only extremes.
    #[inline]
    fn inside(&self, level: f32) -> f32 {
        let margin = (self.grid.reach.1 - self.grid.reach.0) / 1024.0;
        level.clamp(self.grid.reach.0 + margin, self.grid.reach.1 - margin)
    }

    /// From a scale that is stored as zero to the largest that is finite, with every bit in use.
    fn any_scale(&self, number: usize, draw: &mut Draw) -> f32 {
        let exponents = if self.has_f16_scale { -27..=15 } else { -100..=100 };
        let size = power_of_two(draw.within(exponents));
        let fraction = match number / 2 % 4 {
            0 => uniform(draw),
            // Halfway between two f16s, or a little to either side. Past the last, rounding carries into the exponent.
            turn => {
                (2 * draw.below(1200).min(1023) + 1) as f32 / 2048.0
                    + (turn as f32 - 2.0) * power_of_two(-15)
            }
        };
        let is_summed = self.quantiser.scheme().field("s").is_some();
        // A minimum, and the sum of a block, are stored in f16 too.
        let most = match self.grid.reach.1 {
            _ if !self.has_f16_scale => f32::MAX,
            reach if is_summed => F16_MAX / (32.0 * reach),
            reach if self.grid.has_minimum => F16_MAX / (2.0 * reach),
            _ => 0.99 * F16_MAX,
        };
        (size * (1.0 + fraction)).min(most)
    }

    /// Turns levels into numbers. A minimum moves them all, sometimes well past zero.
    fn stretch(
        &self,
        scale: f32,
        is_negated: bool,
        has_any_minimum: bool,
        draw: &mut Draw,
        x: &mut [f32],
    ) {
        let top = self.grid.reach.1 as i32;
        let shift = match self.grid.has_minimum {
            true if has_any_minimum => draw.within(-2 * top..=top - 1) as f32 + uniform(draw),
            true => draw.within(-2 * top..=top) as f32,
            false => 0.0,
        };
        let scale = match self.quantiser.scheme().values()[0].scale_format() {
            Some(ScaleFormat::E8m0) => f32::from_bits(scale.to_bits() & 0xff80_0000),
            _ => scale,
        };
        let scale = if is_negated { -scale } else { scale };
        x.iter_mut().for_each(|x| *x = (*x + shift) * scale);
    }

    fn special(&self, number: usize, scale: f32, draw: &mut Draw, x: &mut [f32]) {
        let size = signed(scale * (1.0 + uniform(draw)), draw);
        let (at, other) = (number / SPECIAL_KINDS % x.len(), draw.below(x.len()));
        let mut fill =
            |low: f32, high: f32| x.fill_with(|| size * (low + (high - low) * uniform(draw)));
        match number % SPECIAL_KINDS {
            0 => x.fill(0.0),
            1 => x.fill(-0.0),
            2 => x.fill(size),
            3 => {
                x.fill(0.0);
                x[at] = size;
            }
            4 => x.fill_with(|| signed(size, draw)),
            5 => fill(0.25, 1.0),
            // A range that is small beside the numbers themselves.
            6 => fill(0.999, 1.0),
            // The extreme, and a number of the other sign that only f32 tells from it.
            7 | 8 => {
                fill(-0.9, 0.9);
                x[other] = -size * (1.0 - power_of_two(draw.within(-22..=-12)));
                x[at] = size;
            }
            // An extreme just under a power of two.
            9 => {
                fill(-0.2, 0.2);
                let power = f32::from_bits(size.to_bits() & 0xff80_0000);
                x[at] = power * (1.0 - power_of_two(draw.within(-24..=-4)));
            }
            10 => fill(-1e-20, 1e-20),
            _ => {
                fill(-1e-4, 1e-4);
                x[at] = size;
            }
        }
    }
}

fn signed(size: f32, draw: &mut Draw) -> f32 {
    if draw.coin() { -size } else { size }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use qconform_reference::{Role, schemes};

    use super::*;

    #[test]
    fn the_codes_style_has_every_level_at_every_position_and_the_extreme_there_in_both_signs() {
        for quantiser in schemes().iter().filter_map(|scheme| Quantiser::of(scheme)) {
            let (scheme, floats) = (quantiser.scheme(), Floats::new(&quantiser));
            let mut all = vec![0.0; floats.blocks(FloatStyle::Codes) * scheme.block_len];
            floats.fill(FloatStyle::Codes, 1, 0, &mut all);
            let (mut levels, mut extremes, mut block) =
                (BTreeSet::new(), BTreeSet::new(), vec![0; scheme.block_bytes]);
            for x in all.chunks(scheme.block_len) {
                quantiser.quantise(x, &mut block);
                let codes = scheme.values().iter().filter(|value| value.role == Role::Code);
                levels.extend(codes.map(|code| (code.index, code.number(code.get(&block)) as i32)));
                let at = |key: &dyn Fn(f32) -> f32| {
                    (0..x.len()).max_by(|&a, &b| key(x[a]).total_cmp(&key(x[b]))).unwrap()
                };
                match floats.grid.has_minimum {
                    true => extremes.extend([(at(&|x| x), false), (at(&|x| -x), true)]),
                    false => extremes.extend([(at(&f32::abs), x[at(&f32::abs)] < 0.0)]),
                }
            }
            assert_eq!(levels.len(), floats.grid.levels.len() * scheme.block_len, "{scheme}");
            if floats.grid.anchors.iter().any(|anchor| anchor.abs() == floats.grid.reach.1) {
                assert_eq!(extremes.len(), 2 * scheme.block_len, "{scheme}");
            }
        }
    }

    #[test]
    fn no_style_gives_a_block_whose_scale_overflows() {
        use FloatStyle::*;
        for quantiser in schemes().iter().filter_map(|scheme| Quantiser::of(scheme)) {
            let (scheme, floats) = (quantiser.scheme(), Floats::new(&quantiser));
            for style in [Boundaries, Ties, Special, Scales, Ordinary] {
                let (mut all, mut block) = (
                    vec![0.0; floats.blocks(style) * scheme.block_len],
                    vec![0; scheme.block_bytes],
                );
                floats.fill(style, 1, 0, &mut all);
                for x in all.chunks(scheme.block_len) {
                    quantiser.quantise(x, &mut block);
                    let is_finite = |value: &qconform_reference::Value| {
                        value.number(value.get(&block)).is_finite()
                    };
                    assert!(scheme.values().iter().all(is_finite), "{scheme} {style:?} {x:?}");
                }
            }
        }
    }
}
