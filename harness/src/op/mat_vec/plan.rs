//! The cases of a mat-vec. Their order and names stand behind stored digests.

use qconform_reference::Output;
use qconform_vectors::internal::{Showing, has_f16_dense_x};
use qconform_vectors::matvec::Style;
use qconform_vectors::{Profile, SuiteKind};

use super::inputs::{Inputs, powers, request};
use crate::case::Shape;
use crate::op::plan::{CASE_ELEMENTS, LONG, MEDIUM, ROWS, SHORT, WHOLE_CROSSING};
use crate::op::{Contract, Planner, Recipe, Series};
use crate::stop::Stop;

/// Rows under one hot entry, before it moves on.
const ONE_HOT_ROWS: usize = 2048;
/// The same, for a suite that is short and has few different blocks.
const FEW_ONE_HOT_ROWS: usize = 64;
/// Rows this short leave room for an `x` without zeros in every scheme.
const MAX_DENSE_COLS: usize = 512;
/// Non-zero activations in a sparse ordinary case. The bound grows with their number.
const SPARSE: usize = 32;
/// Blocks in the rows that show an activation's low bits, each of which has one activation.
const LOW_BITS_BLOCKS: usize = 33;
/// An outlier is up to 2 to this power times its neighbour. Past that, the bound hides the neighbour.
const OUTLIER_RATIOS: usize = 18;
/// The quick profile tries every so many powers of two. It is coprime to the turns that the row
/// lengths and the styles of scale take.
const QUICK_STEP: usize = 7;

pub(super) fn generated(planner: &mut Planner<'_>) -> Result<(), Stop> {
    planner.small_shapes()?;
    suites(planner)?;
    sums(planner)?;
    planner.add_cut(one_hot(planner.snapshot(), 0), 1, FEW_ONE_HOT_ROWS)?;
    planner.snapshot_and_repeats()?;
    magnitudes(planner)?;
    live_blocks(planner)?;
    ordinary(planner)?;
    planner.large_launches(None)
}

pub(super) fn real_sizes(planner: &mut Planner<'_>) -> Result<(), Stop> {
    if let Some(longest) = planner.long_rows()? {
        let mut showings = vec![("every column of the longest row", Showing::Columns)];
        if !planner.contract.f16_precision {
            showings.push(("full scales in the longest row", Showing::Mantissas));
        }
        for (name, showing) in showings {
            let (shape, cases) = live(planner.contract, longest.row_blocks, showing, |rows| {
                let shape = planner.contract.constraints.matrix(longest.row_blocks, rows);
                Ok(if planner.refusal(&shape).is_none() { shape } else { longest })
            })?;
            planner.add_size(name, shape, cases, Inputs::Live(showing).into());
        }
        planner.add_size(
            "sparse ordinary inputs in the longest row",
            longest,
            4,
            Inputs::Ordinary(SPARSE).into(),
        );
    }
    planner.small_shapes_again("x of over 11 bits", &Inputs::Dense(Style::Wide).into());
    planner.many_rows()?;
    planner.many_batches()?;
    planner.large_addresses()?;
    planner.past_32_bits(Shape::matrix, Some(Shape::matrix))
}

/// A model's tensor goes one block to a row under a one-hot `x`, and then in its own shape.
pub(super) fn tensor(planner: &mut Planner<'_>, series: &Series) -> Result<(), Stop> {
    let block_len = planner.contract.scheme.block_len;
    let positions = match planner.profile {
        Profile::Quick => 1,
        Profile::Default => block_len.min(4),
        Profile::Exhaustive => block_len,
    };
    // Each tensor starts at another position.
    let start = series.tensor().map_or(0, |(number, _)| number);
    for turn in 0..positions {
        let recipe = Inputs::OneHot(start + turn * block_len / positions).into();
        planner.add_cut(Series { recipe, ..series.clone() }, 1, ONE_HOT_ROWS)?;
    }
    if positions < block_len {
        planner.plan.skipped.add(
            "a one-hot `x` shows one at a time; the exhaustive profile goes through all",
            &format!("exact checks of all but {positions} of each block's {block_len} elements"),
        );
    }
    let all = [Inputs::OneColumn, Inputs::Ordinary(SPARSE), Inputs::Ordinary(usize::MAX)]
        .map(Recipe::from);
    planner.whole_tensor(series, if planner.is_quick() { &all[1..2] } else { &all })
}

/// Scales that no dense sum could keep exact go under a one-hot `x`.
fn suites(planner: &mut Planner<'_>) -> Result<(), Stop> {
    let start = planner.seed as usize % 256;
    for (values, kind, cols) in planner.suites() {
        match kind {
            SuiteKind::Exhaustive => planner.plan.skipped.add(WHOLE_CROSSING.0, WHOLE_CROSSING.1),
            SuiteKind::Undefined => {}
            SuiteKind::Scales | SuiteKind::Inexact => {
                let rows = (values.blocks as usize).div_ceil(16).min(ONE_HOT_ROWS);
                planner.add_cut(one_hot(values, start), 1, rows)?;
            }
            _ => {
                if kind == SuiteKind::Extremes {
                    planner.add_cut(one_hot(values.clone(), start), 1, FEW_ONE_HOT_ROWS)?;
                }
                planner.add_cut(values, cols.min(MAX_DENSE_COLS), ONE_HOT_ROWS)?;
            }
        }
    }
    Ok(())
}

/// A hot entry at every position, and sums that f16 cannot hold.
fn sums(planner: &mut Planner<'_>) -> Result<(), Stop> {
    let block_len = planner.contract.scheme.block_len;
    let positions = if planner.is_quick() { block_len.min(8) } else { block_len };
    let rows = planner.contract.constraints.matrix(1, ROWS).rows;
    planner.add_cut(
        one_hot(planner.first_varied("every position", positions * rows), 0),
        1,
        rows,
    )?;
    // A wide `x` has few entries that are not zero, so it takes more cases to reach each column.
    let styles = [
        (Style::Subnormal, "subnormal scales", 3),
        (Style::SameSign, "large sums", 3),
        (Style::Wide, "x of over 11 bits", if planner.is_quick() { 4 } else { 32 }),
    ];
    for (style, name, cases) in styles {
        for (cols, cases) in [(256, cases), (4096, 3)] {
            let blocks = cases * ROWS * usize::div_ceil(cols, block_len);
            let series = planner.first_varied(&format!("{name} in rows of {cols}"), blocks);
            planner.add_cut(
                Series { recipe: Inputs::Dense(style).into(), ..series },
                cols,
                ROWS,
            )?;
        }
    }
    Ok(())
}

/// Whole activations times a power of two, for every magnitude that leaves the sums normal.
fn magnitudes(planner: &mut Planner<'_>) -> Result<(), Stop> {
    let powers = powers(planner.contract);
    let step =
        if planner.is_quick() && powers.clone().count() > QUICK_STEP { QUICK_STEP } else { 1 };
    let ends = [*powers.start(), -1, *powers.end()];
    let powers =
        powers.filter(|power| *power != 0 && (power % step as i32 == 0 || ends.contains(power)));
    for power in powers {
        let (cols, rows) = [(MEDIUM, 4), (SHORT, 8), (LONG, 2)][power.rem_euclid(3) as usize];
        planner.add_matrices(
            &format!("x in steps of 2^{power}"),
            cols,
            rows,
            1,
            Inputs::Scaled(power).into(),
        )?;
    }
    planner.add_matrices("x of zeros", MEDIUM, ROWS, 1, Inputs::Zero.into())
}

/// Rows in which only a few blocks have a scale, so that those can use every bit of theirs.
fn live_blocks(planner: &mut Planner<'_>) -> Result<(), Stop> {
    add_live(
        planner,
        "outliers",
        if planner.contract.f16_precision { LONG } else { MEDIUM },
        Showing::Outliers,
    )?;
    planner.add_matrices("one column of a long row", LONG, ROWS, 4, Inputs::OneColumn.into())?;
    if planner.contract.f16_precision {
        if planner.takes_f16_subnormals() {
            if planner.contract.keeps_f16_subnormals {
                add_live(planner, "small activations", LONG, Showing::SmallActivations)?;
            }
            add_live(planner, "subnormal scales in short rows", SHORT, Showing::Subnormals)?;
            add_live(planner, "subnormal scales in long rows", LONG, Showing::Subnormals)?;
        }
        if has_f16_dense_x(planner.contract.scheme) {
            add_live(planner, "dense x in short rows", SHORT, Showing::DenseX)?;
            add_live(planner, "dense x in long rows", LONG, Showing::DenseX)?;
        }
        return add_live(planner, "every block of a long row", LONG, Showing::Columns);
    }
    add_live(planner, "full scales in short rows", 3 * SHORT, Showing::Mantissas)?;
    add_live(planner, "full scales in long rows", LONG, Showing::Mantissas)?;
    add_live(planner, "every column of a long row", LONG, Showing::Columns)?;
    if planner.contract.activation_type() == Some(Output::F32) {
        let cols = LOW_BITS_BLOCKS * planner.contract.scheme.block_len;
        planner.add_matrices(
            "x of 24 bits",
            cols,
            3 * LOW_BITS_BLOCKS,
            1,
            Inputs::Live(Showing::LowBits).into(),
        )?;
    }
    Ok(())
}

/// Inputs as a model has them, which are judged against a bound.
fn ordinary(planner: &mut Planner<'_>) -> Result<(), Stop> {
    let (block_len, rows) =
        (planner.contract.scheme.block_len, if planner.is_quick() { ROWS } else { 4 * ROWS });
    // Four cases go through the kinds of activation. In f16 each has few, so it takes more.
    let cases = if planner.contract.f16_precision { 16 } else { 4 };
    let (dense, sparse) = (Inputs::Ordinary(usize::MAX), Inputs::Ordinary(SPARSE));
    planner.add_matrices(
        "ordinary inputs in one block",
        block_len,
        4 * rows,
        cases,
        dense.into(),
    )?;
    if !planner.contract.f16_precision {
        planner.add_matrices(
            "a small activation beside an outlier",
            block_len,
            ROWS,
            OUTLIER_RATIOS,
            Inputs::BesideOutlier.into(),
        )?;
    }
    planner.add_matrices("ordinary inputs", MEDIUM, rows, cases, dense.into())?;
    planner.add_matrices(
        "sparse ordinary inputs",
        MEDIUM,
        rows,
        cases,
        Inputs::Ordinary(SPARSE / 4).into(),
    )?;
    planner.add_matrices("ordinary inputs in long rows", LONG, rows / 4, cases, dense.into())?;
    planner.add_matrices(
        "sparse ordinary inputs in long rows",
        LONG,
        rows / 4,
        cases,
        sparse.into(),
    )
}

fn add_live(
    planner: &mut Planner<'_>,
    name: &str,
    cols: usize,
    showing: Showing,
) -> Result<(), Stop> {
    let row_blocks = cols.div_ceil(planner.contract.scheme.block_len);
    match live(planner.contract, row_blocks, showing, |rows| planner.fitting(row_blocks, rows)) {
        Ok((shape, cases)) => {
            planner.add_varied(name, Ok(shape), cases, Inputs::Live(showing).into())
        }
        Err(stop) => planner.add(name, Err(stop)),
    }
}

/// The shape and the number of cases in which every block of a row is live in some row.
fn live(
    contract: &Contract,
    row_blocks: usize,
    showing: Showing,
    with_rows: impl Fn(usize) -> Result<Shape, Stop>,
) -> Result<(Shape, usize), Stop> {
    let needed = |shape| showing.rows(&request(contract, shape)).max(ROWS);
    let most = (CASE_ELEMENTS / (row_blocks * contract.scheme.block_len)).max(1);
    let shape = with_rows(needed(Shape::matrix(row_blocks, 1)).min(most))?;
    Ok((shape, needed(shape).div_ceil(shape.rows)))
}

fn one_hot(series: Series, start: usize) -> Series {
    Series {
        name: format!("{}, one-hot", series.name),
        recipe: Inputs::OneHot(start).into(),
        ..series
    }
}
