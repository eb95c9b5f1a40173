//! The plan of a product: its shapes, and every kind of value on each of their paths.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use qconform_reference::internal::{Arithmetic, Width};
use qconform_reference::{Deviation, Output};
use qconform_vectors::SuiteKind;
use qconform_vectors::internal::{ProductPurpose, has_f16_subnormals, scale_count};

use super::inputs::{make_exact, ordinary};
use super::shapes::{TILE_ROWS, crowded, large, paths, shape, small, views};
use super::{Kind, arithmetic, is_declared};
use crate::case::{Holds, Shape};
use crate::op::{Digest, Planner, Purpose, Recipe, Series};
use crate::stop::Stop;

/// Rows in a case that is about its values, a whole tile of any kernel.
pub(super) const VALUE_ROWS: usize = 128;
/// The row length of a case that is about its values. Every block fits it, and a sum over it has room for any payload.
pub(super) const VALUE_COLS: usize = 256;
/// Non-zero activations in a sparse ordinary case. The bound grows with their number.
const SPARSE: usize = 4;

pub(super) fn generated(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    for wanted in small(kind, planner.contract, planner.is_quick()) {
        add_shape(planner, wanted, Purpose::Shape)?;
    }
    let (contract, mut shown) = (planner.contract, BTreeSet::new());
    for n in paths(kind, planner.is_quick()) {
        shown.extend(values(planner, shape(kind, contract, VALUE_COLS, VALUE_ROWS, n))?);
    }
    planner.plan.lacks_values |= shown.is_empty();
    // The length of a row chooses paths too, and so does an odd count of rows.
    let mut others: Vec<_> = planner
        .plan
        .series
        .iter()
        .map(|series| series.shape)
        .filter(|shape| shape.batches() <= 2)
        .collect();
    others
        .sort_by_key(|shape| (shape.row_blocks / (shape.rows * shape.own[0]), Reverse(shape.rows)));
    for shape in others {
        if !shown.contains(&arithmetic(contract, &shape)) {
            shown.extend(values(planner, shape)?);
        }
    }
    if planner.is_quick() {
        planner.plan.skipped.add("the profile is quick", "the sizes of real models");
        add_last(planner, views(kind, contract, true))?;
    }
    Ok(())
}

pub(super) fn real_sizes(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    add_last(
        planner,
        [
            large(kind, planner.contract),
            crowded(kind, planner.contract),
            views(kind, planner.contract, false),
        ]
        .concat(),
    )
}

/// A model's tensor in its own shape, under ordinary activations. One token uses all its experts.
pub(super) fn tensor(kind: Kind, planner: &mut Planner<'_>, series: &Series) -> Result<(), Stop> {
    let (_, tensor) = series.tensor().expect("the series is a model's");
    let matrices = tensor.dims.get(2).map_or(1, |&extent| extent as usize);
    let n = if kind == Kind::Matrix { 9 } else { 1 };
    let own =
        shape(kind, planner.contract, tensor.cols as usize, tensor.rows as usize / matrices, n);
    let used = if kind == Kind::Experts { matrices } else { 1 };
    let shape =
        planner.contract.constraints.legal(Shape { ne2: matrices, own: [n, used, 1], ..own });
    for nonzero in [SPARSE, usize::MAX] {
        add(
            planner,
            Series {
                shape,
                purpose: Purpose::WholeTensor,
                recipe: ordinary(nonzero),
                ..series.clone()
            },
        )?;
    }
    Ok(())
}

/// Every kind of value, in one shape. Returns its arithmetic, if the subject takes that shape.
pub(super) fn values(planner: &mut Planner<'_>, shape: Shape) -> Result<Option<Arithmetic>, Stop> {
    let (contract, shape) = (planner.contract, planner.contract.constraints.legal(shape));
    let words = contract.constraints.words(&shape);
    let name = |what: &str| format!("{what} in {words}");
    if let Err(stop) = planner.modest(shape) {
        return planner.add(&name("values"), Err(stop)).map(|()| None);
    }
    contract.op.prepare(planner.subject, &shape)?;
    let (arithmetic, n) = (arithmetic(contract, &shape), shape.own[0]);

    for (suite, kind, _) in planner.suites().into_iter().filter(|_| contract.scheme.is_quantised())
    {
        let mut purposes = match (kind, arithmetic.sum) {
            (SuiteKind::Positions | SuiteKind::Extremes, Width::F32) => {
                vec![ProductPurpose::Payloads]
            }
            (SuiteKind::Positions | SuiteKind::Extremes, _) => {
                (0..contract.cols(&shape).min(VALUE_COLS))
                    .step_by(n)
                    .map(ProductPurpose::Walk)
                    .collect()
            }
            _ => Vec::new(),
        };
        // Each turn of the runs has a sign of its own for each column.
        let runs = if kind == SuiteKind::Extremes && arithmetic.sum == Width::F32 {
            8_usize.div_ceil(n)
        } else {
            0
        };
        purposes.extend(vec![ProductPurpose::Runs; runs]);
        for (turn, purpose) in (0..).zip(purposes) {
            let what = if purpose == ProductPurpose::Runs {
                "runs of extreme activations"
            } else {
                &suite.name
            };
            let (seed, mut recipe) = (suite.seed.wrapping_add(turn << 32), exact(purpose));
            // Only part of a long row can count in an exact sum, so there each block fills a row.
            recipe.fills_rows =
                purpose != ProductPurpose::Runs && contract.cols(&shape) > VALUE_COLS;
            add(planner, Series { name: name(what), shape, seed, recipe, ..suite.clone() })?;
        }
    }
    scales_and_activations(planner, shape)?;
    Ok(Some(arithmetic))
}

pub(super) fn exact(purpose: ProductPurpose) -> Recipe {
    Recipe::new(move |draw| _ = make_exact(draw, purpose))
}

/// Every kind of scale and of activation over random payloads, in a shape that has been prepared.
pub(super) fn scales_and_activations(planner: &mut Planner<'_>, shape: Shape) -> Result<(), Stop> {
    let (contract, n) = (planner.contract, shape.own[0]);
    let (arithmetic, words) = (arithmetic(contract, &shape), contract.constraints.words(&shape));
    let name = |what: &str| format!("{what} in {words}");
    let may_flush = contract.allowance.always.contains(Deviation::F16Flush);
    let bits = |scale| ("every bit of a scale", ProductPurpose::ScaleBits(scale), 4);
    let mut kinds: Vec<_> = (0..scale_count(contract.scheme)).map(bits).collect();
    kinds.push(("random payloads", ProductPurpose::Payloads, 2));
    kinds.extend(
        [-10, -5, 4]
            .map(|power| ("small and large activations", ProductPurpose::Magnitude(power), 1)),
    );
    // Neither bf16 nor blocks can pass a number between the points.
    if matches!(arithmetic.x, Width::Q8(_))
        && matches!(contract.activation_type(), Some(Output::F32 | Output::F16))
    {
        kinds.push(("activations off the 8-bit grid", ProductPurpose::OffGrid, 2));
    }
    if has_f16_subnormals(contract.scheme) && !may_flush {
        kinds.push(("subnormal scales", ProductPurpose::Subnormal, 1));
    } else if may_flush {
        planner.plan.skipped.add("the manifest allows `f16-flush`", "subnormal scales");
    }
    for (what, purpose, cases) in kinds {
        add(planner, planner.own_blocks(&name(what), exact(purpose)).repeating(shape, cases))?;
    }
    for (what, nonzero) in [("sparse ordinary inputs", SPARSE), ("ordinary inputs", usize::MAX)] {
        match (arithmetic.weights, arithmetic.sum) {
            (Width::Bf16, _) | (_, Width::Bf16) => planner
                .plan
                .skipped
                .add("no bound is derived for bf16 arithmetic", "ordinary inputs"),
            _ => add(
                planner,
                planner
                    .own_blocks(&name(what), ordinary(nonzero))
                    .repeating(shape, if n > 9 { 1 } else { 4 }),
            )?,
        }
    }
    Ok(())
}

/// Adds shapes that are tried one after another, and only while all else has passed.
pub(super) fn add_last(planner: &mut Planner<'_>, shapes: Vec<Shape>) -> Result<(), Stop> {
    shapes.into_iter().try_for_each(|shape| add_shape(planner, shape, Purpose::RealSize))
}

/// Adds one case. Repacked weights must be whole tiles, and often one matrix, so a shape that is
/// refused is listed, and then tried like that.
pub(super) fn add_shape(
    planner: &mut Planner<'_>,
    wanted: Shape,
    purpose: Purpose,
) -> Result<(), Stop> {
    let constraints = &planner.contract.constraints;
    let tiled = Shape { rows: wanted.rows.next_multiple_of(TILE_ROWS), ..wanted };
    let shared =
        Shape { ne2: 1, ne3: 1, own: [wanted.own[0], wanted.ne2 * wanted.own[1], 1], ..tiled };
    let shared = if planner.contract.op.holding(Holds::Experts).is_some() { tiled } else { shared };
    let shapes = [wanted, tiled, shared].map(|shape| constraints.legal(shape));
    let taken = shapes.into_iter().find(|shape| planner.refusal(shape).is_none());
    for shape in [shapes[0]].into_iter().chain(taken) {
        if planner.is_new(shape) {
            let series =
                planner.own_blocks(&constraints.words(&shape), Recipe::usual()).repeating(shape, 1);
            add(planner, Series { purpose, ..series })?;
        }
    }
    Ok(())
}

/// Adds a series, or lists it if the subject does not take its shape.
pub(super) fn add(planner: &mut Planner<'_>, series: Series) -> Result<(), Stop> {
    let Some(stop) = planner.refusal(&series.shape) else {
        // A probe could end the job, so the sweep makes those of the last cases only once it is there.
        if !series.purpose.is_optional() {
            planner.contract.op.prepare(planner.subject, &series.shape)?;
        }
        // An engine's wrong values differ from path to path, and not every device takes the largest sizes.
        let is_portable = is_declared(planner.contract)
            && series.recipe.is_portable
            && !series.purpose.is_optional();
        let digest = if is_portable { Digest::Second } else { Digest::Unportable };
        planner.plan.series.push(Series { digest, ..series });
        return Ok(());
    };
    if series.purpose.is_optional() && series.shape.is_tight() {
        planner.plan.too_large.add(&stop.words(), &series.name);
        return Ok(());
    }
    planner.add(&series.name, Err(stop))
}
