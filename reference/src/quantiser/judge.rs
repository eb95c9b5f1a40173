//! Which blocks a right quantiser can give. `docs/cache.md` derives the margins.

use super::{Fit, Quantiser, Step};
use crate::deviation::{Further, union};
use crate::scale::power_of_two;
use crate::{Deviation, Deviations, Finding, Output, ScaleClass, ScaleFormat, Value};

/// The most that one operation in f32 moves its result by, as a share of it.
const LAST_PLACE: f64 = power_of_two(-23);
/// A subtraction, and a division that may be off by 2.5 last places.
const SCALE_ERROR: f64 = 4.0 * LAST_PLACE;
/// That, a second division and a multiplication.
const LEVEL_ERROR: f64 = 8.0 * LAST_PLACE;
/// `log2` may be off by 3 last places.
const LOGARITHM_PLACES: f64 = 3.0;

/// The right block that is nearest to a quantiser's, and why each of its bytes is not the reference's.
struct Nearest {
    block: Vec<u8>,
    reasons: Vec<Deviations>,
}

impl Nearest {
    fn accept(&mut self, value: &Value, actual: &[u8], reason: Deviations) {
        if value.get(&self.block) != value.get(actual) {
            value.set(&mut self.block, value.get(actual));
            for byte in value.bits.iter().flat_map(|bits| bits.start / 8..bits.end.div_ceil(8)) {
                self.reasons[byte] = union(self.reasons[byte], reason);
            }
        }
    }
}

impl Quantiser {
    /// Judges the block that a quantiser made of `x`, and which is not `reference`. Calls `report`
    /// with the place, the right value and the finding of each byte that is not exact.
    pub fn judge(
        &self,
        x: &[f32],
        reference: &[u8],
        actual: &[u8],
        mut report: impl FnMut(usize, u8, Finding),
    ) {
        let (step, choice) = self.chosen_step(x, actual);
        let mut nearest =
            Nearest { block: reference.to_vec(), reasons: vec![choice; actual.len()] };
        self.quantise_by(step, x, &mut nearest.block);
        self.judge_codes(step, x, actual, &mut nearest);
        // What follows from the codes differs for the same reasons as they do.
        let of_codes = nearest.reasons.iter().copied().fold(choice, union);
        self.judge_scales(step, x, actual, &mut nearest);
        self.judge_sums(step, x, actual, &mut nearest);

        for (byte, (&right, &reasons)) in nearest.block.iter().zip(&nearest.reasons).enumerate() {
            if actual[byte] != right {
                report(byte, right, Finding::Wrong);
            } else if right != reference[byte] {
                let reasons = [reasons, of_codes].into_iter().find(|set| *set != Deviations::NONE);
                report(
                    byte,
                    reference[byte],
                    Finding::Deviates(reasons.unwrap_or(Further::ZeroBlock.alone())),
                );
            }
        }
    }

    /// The reference's step, or the other one that suits `x` if `actual` has that.
    fn chosen_step(&self, x: &[f32], actual: &[u8]) -> (Step, Deviations) {
        let (step, scale) = (self.step(x), &self.scheme.values()[0]);
        let theirs = scale.number(scale.get(actual));
        let largest = x.iter().fold(0.0_f32, |most, x| most.max(x.abs()));
        let is_negated = theirs * f64::from(step.scale) < 0.0;
        let has_both = || x.contains(&largest) && x.contains(&-largest);
        let times =
            |factor: f32| Step { scale: step.scale * factor, factor: step.factor / factor, ..step };
        match self.rule.fit {
            Fit::Extreme(_) | Fit::Refitted(_) if is_negated && has_both() => {
                (times(-1.0), Further::ScaleChoice.alone())
            }
            // These codes are symmetric, so the negated block has the same elements.
            Fit::InverseOfExtreme(_) if is_negated => (times(-1.0), Further::ScaleChoice.alone()),
            Fit::Binade(_) if largest == 0.0 && self.scheme.is_judged(actual) => {
                (Step { scale: theirs as f32, ..step }, Further::ZeroBlock.alone())
            }
            Fit::Binade(_) if theirs == 2.0 * f64::from(step.scale) && may_round_up(largest) => {
                (times(2.0), Further::ScaleChoice.alone())
            }
            _ => (step, Deviations::NONE),
        }
    }

    fn judge_codes(&self, step: Step, x: &[f32], actual: &[u8], nearest: &mut Nearest) {
        let factor = match self.rule.fit {
            Fit::MeanMagnitude => 1.0,
            _ if step.scale == 0.0 => 0.0,
            _ => 1.0 / f64::from(step.scale),
        };
        // Many quantisers add this before they cut off the fraction, and that sum rounds too.
        let shift = if self.is_even { 0.5 - f64::from(self.levels[0].0) } else { 0.0 };
        for (code, &x) in self.codes.iter().zip(x) {
            let [ours, theirs] =
                [&nearest.block[..], actual].map(|block| code.number(code.get(block)));
            let t = (f64::from(x) - f64::from(step.minimum)) * factor;
            let margin = LEVEL_ERROR * t.abs() + LAST_PLACE * shift;
            let t = t + f64::from(self.bias(t as f32));
            if theirs == ours {
                nearest.accept(code, actual, Deviation::ZeroSign.into());
            } else if (ours.midpoint(theirs) - t).abs() <= margin
                && self.are_neighbours(ours, theirs)
            {
                nearest.accept(code, actual, Further::Tie.alone());
            }
        }
    }

    fn are_neighbours(&self, a: f64, b: f64) -> bool {
        self.levels
            .iter()
            .all(|&(level, _)| f64::from(level) <= a.min(b) || f64::from(level) >= a.max(b))
    }

    fn judge_scales(&self, step: Step, x: &[f32], actual: &[u8], nearest: &mut Nearest) {
        let values = self.scheme.values();
        let error = match self.rule.fit {
            Fit::Extreme(level) | Fit::Magnitude(level)
                if (level.abs() as u32).is_power_of_two() =>
            {
                0.0
            }
            Fit::Binade(_) => return,
            Fit::InverseOfExtreme(_) => LEVEL_ERROR,
            // Both our sums and theirs round once for each term.
            Fit::MeanMagnitude => x.len() as f64 * LAST_PLACE,
            Fit::Refitted(_) => 2.0 * (x.len() as f64 * LAST_PLACE + LEVEL_ERROR),
            Fit::Extreme(_) | Fit::Magnitude(_) | Fit::Range(_) => SCALE_ERROR,
        };
        let scale = f64::from(self.final_scale(step, x, &nearest.block));
        values[0].set(&mut nearest.block, self.stored(scale));
        self.judge_float(&values[0], scale, error * scale.abs(), Deviations::NONE, actual, nearest);
        if let Fit::Range(_) = self.rule.fit {
            self.judge_float(
                &values[1],
                step.minimum.into(),
                0.0,
                Deviations::NONE,
                actual,
                nearest,
            );
        }
        if values[0].number(values[0].get(&nearest.block)) == 0.0 {
            self.codes
                .iter()
                .for_each(|code| nearest.accept(code, actual, Further::ZeroBlock.alone()));
        }
    }

    fn judge_sums(&self, step: Step, x: &[f32], actual: &[u8], nearest: &mut Nearest) {
        let values = self.scheme.values();
        let stored_scale = values[0].number(values[0].get(&nearest.block));
        self.derive(step, &mut nearest.block);
        let Some(sum) = self.sum() else {
            let derived = values
                .iter()
                .filter(|value| value.role == crate::Role::Derived && stored_scale == 0.0);
            return derived
                .for_each(|value| nearest.accept(value, actual, Further::ZeroBlock.alone()));
        };
        let levels = f64::from(self.sum_of_levels(&nearest.block));
        let of_codes = levels * f64::from(step.scale);
        let (of_inputs, size) = x
            .iter()
            .fold((0.0, 0.0), |(sum, size), &x| (sum + f64::from(x), size + f64::from(x.abs())));
        let ways = [
            (of_codes, LEVEL_ERROR * of_codes.abs(), Deviations::NONE),
            (levels * stored_scale, 0.0, Deviation::Rounding.into()),
            (of_inputs, x.len() as f64 * LAST_PLACE * size, Further::InputSum.alone()),
        ];
        // A sum that one way gives only by an unusual conversion, another may give plainly.
        let is_plain = |&(exact, error, _): &(f64, f64, _)| {
            self.conversion(sum, exact, error, actual).is_some_and(|how| {
                how.is_subset(Deviations::NONE.with(Deviation::Rounding).with(Deviation::ZeroSign))
            })
        };
        for (exact, error, reason) in ways.into_iter().filter(is_plain).chain(ways) {
            self.judge_float(sum, exact, error, reason, actual, nearest);
        }
    }

    fn judge_float(
        &self,
        value: &Value,
        exact: f64,
        error: f64,
        reason: Deviations,
        actual: &[u8],
        nearest: &mut Nearest,
    ) {
        if let Some(how) = self.conversion(value, exact, error, actual) {
            nearest.accept(value, actual, union(reason, how));
        }
    }

    /// How storing some number within `error` of `exact` gives the value in `actual`, if it can.
    fn conversion(
        &self,
        value: &Value,
        exact: f64,
        error: f64,
        actual: &[u8],
    ) -> Option<Deviations> {
        let theirs = value.number(value.get(actual));
        let [low, high] = [exact - error, exact + error].map(|end| value.number(self.stored(end)));
        let is_f16 = self.scheme.values()[0].scale_format() == Some(ScaleFormat::F16);
        let toward_zero = |end: f64| {
            let bits = Output::F16.nearest(end);
            Output::F16.to_f64(bits - u32::from(Output::F16.to_f64(bits).abs() > end.abs()))
        };
        let deviation = match theirs {
            0.0 if value.number(self.stored(exact)) == 0.0 => Deviation::ZeroSign,
            _ if (low..=high).contains(&theirs) => Deviation::Rounding,
            _ if !is_f16 => return None,
            _ if (toward_zero(exact - error)..=toward_zero(exact + error)).contains(&theirs) => {
                Deviation::OutputRounding
            }
            0.0 if ScaleFormat::F16.class(self.stored(exact)) == ScaleClass::Subnormal => {
                Deviation::OutputFlush
            }
            _ => return None,
        };
        Some(deviation.into())
    }
}

/// Whether the logarithm of a number just under a power of two can come out as that power's.
fn may_round_up(number: f32) -> bool {
    let logarithm = f64::from(number).log2();
    let whole = logarithm.floor() + 1.0;
    whole - logarithm <= LOGARITHM_PLACES * LAST_PLACE * whole.abs().max(2.0)
}
