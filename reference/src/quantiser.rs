//! Turns floats into blocks, for the schemes that need no search to do so.
//!
//! The block's numbers fix its scale, and each number then gets the nearest code.

mod faults;
mod judge;
#[cfg(test)]
mod tests;

use self::faults::Flaw;
use crate::scale::power_of_two;
use crate::value::Meaning;
use crate::{Output, Role, ScaleFormat, Scheme, Value};

/// What a scheme's file says of its quantiser.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub fit: Fit,
    pub ties: Ties,
}

/// How the scale follows from a block's numbers. A level is the number that a code stands for under a
/// scale of one. The extreme is the first number of the largest magnitude.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// The extreme gets this level, so the scale has either sign.
    Extreme(f32),
    /// The same, but the scale is found as the inverse of the factor that gives the codes.
    InverseOfExtreme(f32),
    /// As `Extreme` for the codes. The stored scale is then the one that fits them best, with each
    /// error weighted by the square of its number.
    Refitted(f32),
    /// The largest magnitude gets this level, and the scale is positive.
    Magnitude(f32),
    /// The least number is the minimum, and the greatest gets this level.
    Range(f32),
    /// The scale is the mean magnitude, and a code is a sign.
    MeanMagnitude,
    /// The scale is the power of two that takes the largest magnitude to this level, or to less than twice it.
    Binade(f32),
}

/// Where the reference puts a number that lies halfway between two levels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ties {
    Up,
    Away,
    Even,
    TowardZero,
}

/// The quantiser of one scheme.
#[derive(Clone)]
pub struct Quantiser {
    scheme: &'static Scheme,
    rule: Rule,
    /// The code of each element.
    codes: Vec<&'static Value>,
    /// Rising, each with the first code that stands for it.
    levels: Vec<(f32, u32)>,
    /// Whether the levels are consecutive whole numbers.
    is_even: bool,
    /// What it does wrong, if it is the model of a fault.
    flaw: Option<Flaw>,
}

/// What a generator must know to aim at a quantiser's codes. All numbers are levels.
pub struct Grid {
    /// Those that a number can get, rising.
    pub levels: Vec<f32>,
    /// A block has the scale one if it holds each of these, and its other numbers lie within `reach`.
    pub anchors: Vec<f32>,
    /// The least and the greatest such number.
    pub reach: (f32, f32),
    /// Whether a constant can be added to a block.
    pub has_minimum: bool,
}

/// A block's scale before it is stored.
#[derive(Clone, Copy)]
struct Step {
    scale: f32,
    /// Takes a number, less the minimum, to its level.
    factor: f32,
    minimum: f32,
}

impl Quantiser {
    /// Whether the scheme has one.
    pub fn exists(scheme: &Scheme) -> bool {
        scheme.rule.is_some()
    }

    /// `None` for a plain type, and for a scheme whose quantisers search.
    pub fn of(scheme: &'static Scheme) -> Option<Self> {
        let rule = scheme.rule?;
        let codes: Vec<_> =
            scheme.values().iter().filter(|value| value.role == Role::Code).collect();
        let mut levels: Vec<_> =
            (0..1 << codes[0].width()).map(|raw| (codes[0].number(raw) as f32, raw)).collect();
        levels.sort_by(|a, b| a.partial_cmp(b).expect("a level is a number"));
        levels.dedup_by_key(|(level, _)| *level);
        let is_even = levels.array_windows().all(|[a, b]| b.0 - a.0 == 1.0);
        Some(Self { scheme, rule, codes, levels, is_even, flaw: None })
    }

    /// Its scheme.
    pub fn scheme(&self) -> &'static Scheme {
        self.scheme
    }

    /// Where its codes lie.
    pub fn grid(&self) -> Grid {
        let (anchors, reach) = match self.rule.fit {
            Fit::Extreme(level)
            | Fit::InverseOfExtreme(level)
            | Fit::Refitted(level)
            | Fit::Magnitude(level) => (vec![level], (-level.abs(), level.abs())),
            Fit::Range(level) => (vec![0.0, level], (0.0, level)),
            Fit::MeanMagnitude => (Vec::new(), (-2.0, 2.0)),
            Fit::Binade(level) => (vec![level], (-2.0 * level, 2.0 * level)),
        };
        let levels = self.levels.iter().map(|(level, _)| *level);
        let levels = levels.filter(|level| (reach.0..=reach.1).contains(level)).collect();
        Grid { levels, anchors, reach, has_minimum: matches!(self.rule.fit, Fit::Range(_)) }
    }

    /// Writes the reference's block for a block's worth of finite numbers.
    pub fn quantise(&self, x: &[f32], block: &mut [u8]) {
        self.quantise_by(self.step(x), x, block);
    }

    fn step(&self, x: &[f32]) -> Step {
        self.flaw.map_or_else(|| self.right_step(x), |flaw| flaw.step(self, x))
    }

    /// What is added to a level before it is rounded.
    #[inline]
    fn bias(&self, level: f32) -> f32 {
        self.flaw.map_or(0.0, |flaw| flaw.bias(level))
    }

    fn right_step(&self, x: &[f32]) -> Step {
        let extreme =
            || x.iter().fold(0.0_f32, |most, &x| if x.abs() > most.abs() { x } else { most });
        let of_scale = |scale: f32| Step { scale, factor: inverse(scale), minimum: 0.0 };
        match self.rule.fit {
            Fit::Extreme(level) | Fit::Refitted(level) => of_scale(extreme() / level),
            Fit::InverseOfExtreme(_) if extreme() == 0.0 => of_scale(0.0),
            Fit::InverseOfExtreme(level) => {
                let factor = level / extreme();
                Step { scale: inverse(factor), factor, minimum: 0.0 }
            }
            Fit::Magnitude(level) => of_scale(extreme().abs() / level),
            Fit::Range(level) => {
                let (least, most) = x.iter().fold((x[0], x[0]), |(least, most), &x| {
                    (if x < least { x } else { least }, if x > most { x } else { most })
                });
                Step { minimum: least, ..of_scale((most - least) / level) }
            }
            Fit::MeanMagnitude => Step {
                factor: 1.0,
                ..of_scale(x.iter().map(|x| x.abs()).sum::<f32>() / x.len() as f32)
            },
            Fit::Binade(level) => {
                let exponent = exponent(extreme()) - exponent(level);
                let step = of_scale(power_of_two(exponent.max(LEAST_E8M0)) as f32);
                // The inverse of the least scale is just past the largest float.
                Step { factor: step.factor.min(f32::MAX), ..step }
            }
        }
    }

    fn quantise_by(&self, step: Step, x: &[f32], block: &mut [u8]) {
        for (code, &x) in self.codes.iter().zip(x) {
            let level = (x - step.minimum) * step.factor;
            code.set(block, self.nearest(level + self.bias(level)).1);
        }
        let values = self.scheme.values();
        values[0].set(block, self.stored(self.final_scale(step, x, block).into()));
        if let Fit::Range(_) = self.rule.fit {
            values[1].set(block, self.stored(step.minimum.into()));
        }
        self.derive(step, block);
    }

    /// The level nearest to `t`, and its code.
    #[inline]
    fn nearest(&self, t: f32) -> (f32, u32) {
        let (levels, ties) = (&self.levels, self.rule.ties);
        if self.is_even {
            let lowest = levels[0].0;
            let place = match ties {
                Ties::Up => t + (0.5 - lowest),
                Ties::Even => t.round_ties_even() - lowest,
                Ties::Away | Ties::TowardZero => t.round() - lowest,
            };
            return levels[(place as usize).min(levels.len() - 1)];
        }
        let place =
            levels.iter().filter(|(level, _)| *level <= t).count().clamp(1, levels.len() - 1);
        let (below, above) = (levels[place - 1], levels[place]);
        let (down, up) = (t - below.0, above.0 - t);
        // Beside levels of 1 and -1, a tiny number's two distances round to the same.
        let is_below = match ties {
            _ if below.0 == -above.0 => t < 0.0,
            Ties::TowardZero if t > 0.0 => down <= up,
            _ => down < up,
        };
        if is_below { below } else { above }
    }

    /// The scale that is stored with the codes of `block`.
    fn final_scale(&self, step: Step, x: &[f32], block: &[u8]) -> f32 {
        let Fit::Refitted(_) = self.rule.fit else { return step.scale };
        let (mut along, mut length) = (0.0_f32, 0.0_f32);
        for (code, &x) in self.codes.iter().zip(x) {
            let level = code.number(code.get(block)) as f32;
            along += x * x * level * x;
            length += x * x * level * level;
        }
        if length > 0.0 { along / length } else { 0.0 }
    }

    /// The bits of the nearest scale.
    fn stored(&self, scale: f64) -> u32 {
        match self.scheme.values()[0].scale_format() {
            Some(ScaleFormat::F16) => Output::F16.nearest(scale),
            Some(ScaleFormat::E8m0) => ((scale.to_bits() >> 52) as i32 - 1023 - LEAST_E8M0) as u32,
            _ => Output::F32.nearest(scale),
        }
    }

    /// The float that holds the sum of a block's elements, if the scheme has one.
    fn sum(&self) -> Option<&'static Value> {
        let last = self.scheme.values().last()?;
        (last.role == Role::Derived && matches!(last.meaning, Meaning::Float(_))).then_some(last)
    }

    fn sum_of_levels(&self, block: &[u8]) -> f32 {
        self.codes.iter().map(|code| code.number(code.get(block)) as f32).sum()
    }

    /// A quantiser still has the scale in f32 when it forms that sum.
    fn derive(&self, step: Step, block: &mut [u8]) {
        match self.sum() {
            Some(sum) => {
                sum.set(block, self.stored((self.sum_of_levels(block) * step.scale).into()))
            }
            None => self.scheme.derive(block),
        }
    }

    /// How a byte of the block for `x` comes about: from its first value that differs in `actual`.
    pub fn explain(&self, x: &[f32], byte: usize, expected: u8, actual: u8) -> String {
        let step = self.step(x);
        let bit = 8 * byte + (expected ^ actual).trailing_zeros().min(7) as usize;
        let values = self.scheme.values();
        let value = values.iter().find(|value| value.bits.iter().any(|bits| bits.contains(&bit)));
        let value = value.expect("every bit belongs to a value");
        let (name, Step { scale, minimum, .. }) = (&value.name, step);
        let level = |i: usize| (x[i] - minimum) * step.factor;
        let origin = match (value.role, self.rule.fit, value.index) {
            (Role::Code, Fit::MeanMagnitude, Some(i)) => format!("the sign of {:?}", x[i]),
            (Role::Code, Fit::Range(_), Some(i)) => {
                format!("({:?} - m {minimum:?}) / d {scale:?} = {:?}", x[i], level(i))
            }
            (Role::Code, _, Some(i)) => format!("{:?} / {scale:?} = {:?}", x[i], level(i)),
            (Role::Derived, ..) => "a sum of the block's codes".to_owned(),
            (_, Fit::Range(_), _) if *value == values[1] => format!("the least input, {minimum:?}"),
            (_, Fit::Range(level), _) => format!("the inputs' range / {level} = {scale:?}"),
            (_, Fit::Extreme(level) | Fit::InverseOfExtreme(level), _) => {
                format!("the extreme input / {level} = {scale:?}")
            }
            (_, Fit::Refitted(_), _) => "the best fit to the codes".to_owned(),
            (_, Fit::Magnitude(level), _) => format!("the largest magnitude / {level} = {scale:?}"),
            (_, Fit::MeanMagnitude, _) => format!("the mean magnitude, {scale:?}"),
            (_, Fit::Binade(_), _) => format!("the scale {scale:?}"),
        };
        format!("{name}, from {origin}")
    }
}

/// The exponent of the scale that MXFP4 stores as 0.
const LEAST_E8M0: i32 = -128;

fn exponent(number: f32) -> i32 {
    (number.abs().to_bits() >> 23) as i32 - 127
}

/// Zero for zero, under which every number gets the level nearest to zero.
fn inverse(number: f32) -> f32 {
    if number == 0.0 { 0.0 } else { 1.0 / number }
}
