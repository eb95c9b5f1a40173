//! The deviation `cut-sums`: a kernel that keeps a group's sum as an integer loses the fraction
//! that its sub-scale gives it.
//!
//! IQ2_XXS, IQ2_XS, IQ2_S and IQ3_XXS have sub-scales of `(l + 1/2) / 4` or `(l + 1/2) / 2`. With
//! `l = 1` and codes whose products with 8-bit activations add up to 101, the group's sum is
//! `101 * 3 / 8 = 37.875`, and such a kernel takes 37.

use super::arithmetic::{GROUPS, MAX_CODE, largest};
use super::bound::lowest_bit;
use crate::{Role, Scheme, Value};

/// The fewest elements that share a sub-scale.
const RUN: usize = 16;

/// What a scheme's products come to when each group's sum is cut to a whole number.
pub struct CutSums {
    scheme: &'static Scheme,
    /// The sub-scale of each run of a block.
    sub_scales: Vec<&'static Value>,
    /// What `l + 1/2` is divided by.
    divisor: f64,
}

impl CutSums {
    /// `None` for a scheme whose sub-scales are whole numbers, since it has nothing to cut.
    pub fn of(scheme: &'static Scheme) -> Option<Self> {
        let sub_scale = |i| {
            let mut values = scheme.depends(i).iter().map(|&place| &scheme.values()[place]);
            values.find(|value| value.role == Role::SubScale)
        };
        let divisor = 0.5 / lowest_bit(sub_scale(0)?.number(0));
        let sub_scales =
            (0..scheme.block_len).step_by(RUN).map(sub_scale).collect::<Option<_>>()?;
        (divisor >= 1.0).then_some(Self { scheme, sub_scales, divisor })
    }

    /// The product of a row with an `x` that lies on the 8-bit grid, in both forms that kernels
    /// have: one division at the end, or the halves cut first. `weights` are the row's, decoded.
    pub fn dots(&self, row: &[u8], weights: &[f32], x: &[f32]) -> [f32; 2] {
        let Self { scheme, divisor, .. } = *self;
        let mut dots = [0.0; 2];
        for (group, (weights, x)) in weights.chunks(GROUPS[0]).zip(x.chunks(GROUPS[0])).enumerate()
        {
            let first = group * GROUPS[0];
            let block = &row[first / scheme.block_len * scheme.block_bytes..][..scheme.block_bytes];
            let number = |value: &Value| value.number(value.get(block));
            let unit = number(&scheme.values()[0]) * f64::from(largest(x) / MAX_CODE);
            if unit == 0.0 {
                continue;
            }
            // Both in units: the group's sum, and the same without its sub-scales.
            let (mut sum, mut of_codes) = (0.0, 0.0);
            let sub_scales = &self.sub_scales[first % scheme.block_len / RUN..];
            for ((weights, x), sub_scale) in weights.chunks(RUN).zip(x.chunks(RUN)).zip(sub_scales)
            {
                let terms =
                    weights.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x));
                let run = terms.sum::<f64>() / unit;
                sum += run;
                of_codes += run / number(sub_scale);
            }
            let lost_half = (of_codes / 2.0).fract();
            dots[0] += unit * sum.trunc();
            dots[1] += unit * (sum - lost_half / divisor).trunc();
        }
        dots.map(|dot| dot as f32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schemes;
    use crate::testing::{block, scheme};

    #[test]
    fn only_fractional_sub_scales_can_be_cut() {
        let cut = schemes().iter().filter(|scheme| CutSums::of(scheme).is_some());
        assert!(cut.map(|scheme| scheme.name).eq(["iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs"]));
    }

    #[test]
    fn the_two_forms_differ_where_the_halves_of_a_group_pull_apart() {
        let scheme = scheme("iq2_xs");
        let block = block(scheme, &[("d", 0x3c00), ("sub_scale[0]", 0), ("sub_scale[1]", 1)]);
        // The sums of codes are 127 and -45: 127 / 8 - 45 * 3 / 8 is -1. With -44 it is -0.625.
        let dots = |first: f32, second: f32| {
            let (mut weights, mut x) = ([0.0; 32], [0.0; 32]);
            (weights[0], weights[16]) = (first / 8.0, second * 3.0 / 8.0);
            (x[0], x[16], x[31]) = (1.0, 1.0, MAX_CODE);
            CutSums::of(scheme).unwrap().dots(&block, &weights, &x)
        };
        assert_eq!(dots(127.0, -45.0), [-1.0, -1.0]);
        assert_eq!(dots(127.0, -44.0), [0.0, 0.0]);
        // 128 / 8 - 45 * 3 / 8 is -0.875. The half of 83 is cut to 41 first, which makes it -1.
        assert_eq!(dots(128.0, -45.0), [0.0, -1.0]);
    }
}
