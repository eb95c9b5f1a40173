//! The activations of a case, and the changes to its blocks that keep every sum exact.

use std::ops::RangeInclusive;

use qconform_reference::{Deviation, Output};
use qconform_vectors::internal::{self, Showing};
use qconform_vectors::matvec::{self, Request, Style};

use super::X;
use crate::case::{Exactness, Shape};
use crate::op::{Contract, Draw, Recipe};

/// Coprime to every block length, so that the hot entry visits every position.
const HOT_STEP: usize = 37;

/// Whole activations times 2 to this power are all zero in f16.
const BELOW_F16: i32 = -33;

/// A kind of input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inputs {
    /// Each block fills a row. `x` has one entry, which moves from case to case, starting at this position.
    OneHot(usize),
    /// `x` holds integers, and scales become powers of two.
    Dense(Style),
    /// As `Dense`, with bits to spare.
    Spare,
    /// As `Dense`, with `x` multiplied by 2 to this power.
    Scaled(i32),
    /// Only a few blocks of each row have a scale.
    Live(Showing),
    /// The blocks stay as they are. `x` has one entry, in the first case under the last block.
    OneColumn,
    /// `x` is all zeros.
    Zero,
    /// Realistic scales, unless the blocks are a model's, and at most this many Gaussian entries.
    Ordinary(usize),
    /// Realistic scales, and two neighbouring entries of `x`, which are further apart in size in each case.
    BesideOutlier,
}

impl From<Inputs> for Recipe {
    fn from(inputs: Inputs) -> Self {
        let mut recipe = Self::new(move |draw| inputs.make(draw));
        match inputs {
            Inputs::OneHot(_) => recipe.fills_rows = true,
            Inputs::Dense(Style::Subnormal) => recipe.general_name = Some("subnormal"),
            Inputs::Dense(Style::SameSign) => recipe.general_name = Some("same sign"),
            Inputs::Dense(Style::Wide) => recipe.general_name = Some("wide"),
            Inputs::Ordinary(_) | Inputs::BesideOutlier | Inputs::Live(Showing::LowBits) => {
                recipe.is_portable = false
            }
            // Further out, the powers depend on the device, and so does what a fault makes of them.
            Inputs::Scaled(power) => recipe.is_portable = (-14..=24).contains(&power),
            _ => {}
        }
        recipe
    }
}

impl Inputs {
    pub fn make(self, draw: &mut Draw<'_>) {
        if matches!(self, Self::OneHot(_) | Self::OneColumn | Self::Zero) {
            draw.reduce_to_f16();
        }
        let Draw { contract, series, index, ref mut case, ref mut rng } = *draw;
        let (scheme, shape) = (contract.scheme, case.shape);
        if let Self::OneHot(start) = self {
            let position = (start + index as usize * HOT_STEP) % scheme.block_len;
            let column = rng.below(shape.row_blocks) * scheme.block_len + position;
            return contract.set_one_hot(case, column, [1.0, -1.0][rng.below(2)]);
        }
        let random = Request {
            seed: series.seed,
            index: rng.below(1 << 30) as u64,
            ..request(contract, shape)
        };
        // These kinds go through their variants by the case's number.
        let in_turn = Request { seed: series.seed ^ random.index, index, ..random };
        let blocks = &mut case.blocks;
        let (x, exactness) = match self {
            Self::Dense(style) => {
                (matvec::make_exact(&Request { style, ..random }, blocks), Exactness::Tight)
            }
            Self::Spare if contract.f16_precision => {
                (matvec::make_exact(&random, blocks), Exactness::Tight)
            }
            Self::Spare => (internal::make_spare(&random, blocks), Exactness::Exact),
            Self::Scaled(power) => {
                // Under the smallest scales, large activations have sums that any output holds.
                let is_small = power > 0 && power % 2 == 0;
                let style = if is_small { Style::Subnormal } else { Style::Dense };
                let mut x = matvec::make_exact(&Request { style, ..random }, blocks);
                let factor = internal::power_of_two(power);
                let largest = if random.f16_x { half::f16::MAX.to_f32() } else { f32::MAX };
                x.iter_mut().for_each(|x| {
                    *x = if x.abs() * factor > largest { x.signum() } else { *x } * factor
                });
                (x, Exactness::Tight)
            }
            Self::Live(showing) => {
                let all_rows = Request { rows: shape.rows * shape.batches(), ..in_turn };
                let x = showing.make(&all_rows, blocks).repeat(shape.batches());
                (
                    x,
                    if showing == Showing::LowBits {
                        Exactness::Ordinary
                    } else {
                        Exactness::Exact
                    },
                )
            }
            Self::Ordinary(nonzero) if series.tensor().is_some() => {
                (internal::ordinary_x(&random, nonzero), Exactness::Ordinary)
            }
            Self::Ordinary(nonzero) => {
                (internal::make_ordinary(&in_turn, nonzero, blocks), Exactness::Ordinary)
            }
            Self::BesideOutlier => {
                (internal::make_outlier_pair(&in_turn, blocks), Exactness::Ordinary)
            }
            Self::OneColumn => {
                let block =
                    if index == 0 { shape.row_blocks - 1 } else { rng.below(shape.row_blocks) };
                let mut x = vec![0.0; random.cols];
                x[block * scheme.block_len + rng.below(scheme.block_len)] = 1.0;
                (x.repeat(shape.batches()), Exactness::Exact)
            }
            Self::Zero | Self::OneHot(_) => {
                let zeros = (0..random.cols * shape.batches()).map(|_| [0.0, -0.0][rng.below(2)]);
                (zeros.collect(), Exactness::Exact)
            }
        };
        case.set(X, x);
        case.exactness = exactness;
    }
}

/// Gives some rows subnormal scales, and makes `x` as small as its type allows, or too small for
/// f16. Kernels that compute in f16 have no room for either, and an f16 output none for such an `x`.
pub(super) fn add_awkward_values(draw: &mut Draw<'_>) {
    let Draw { contract, ref mut case, ref mut rng, .. } = *draw;
    if contract.f16_precision {
        return;
    }
    internal::make_rows_awkward(
        contract.scheme,
        rng.below(usize::MAX) as u64,
        case.shape.row_blocks,
        &mut case.blocks,
    );
    if contract.output != Output::F16 {
        let factor = internal::power_of_two(BELOW_F16.max(*powers(contract).start()));
        case.get_mut(X).iter_mut().for_each(|x: &mut f32| *x *= factor);
    }
}

/// The powers of two that whole activations can be multiplied by, with every sum still exact.
pub(super) fn powers(contract: &Contract) -> RangeInclusive<i32> {
    let must_keep =
        contract.keeps_f16_subnormals && !contract.allowance.always.contains(Deviation::F16Flush);
    match (contract.activation_type(), contract.output) {
        // Scales run from 2^-10 to 2^3, and a weight's unit may be an eighth of its scale.
        _ if contract.f16_precision => -1..=1,
        (Some(Output::F16), _) if must_keep => -24..=15,
        (Some(Output::F16), _) => -14..=15,
        (_, Output::F16) => -24..=24,
        // There is room at both ends for a kernel that scales `x` by 4,096 in place of a shift.
        _ => -96..=80,
    }
}

/// What the generator must know of a mat-vec case, but for its seed and its index.
pub(super) fn request(contract: &Contract, shape: Shape) -> Request {
    let scheme = contract.scheme;
    Request {
        scheme,
        seed: 0,
        index: 0,
        style: Style::Dense,
        cols: shape.row_blocks * scheme.block_len,
        rows: shape.rows,
        batches: shape.batches(),
        f16_x: contract.activation_type() == Some(Output::F16),
        f16_arithmetic: contract.f16_precision,
    }
}
