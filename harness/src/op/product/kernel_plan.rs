//! The plan of a product for a single kernel. It has one arithmetic, so each kind of value is sent
//! in few shapes. It has any offsets and strides that its manifest mentions, those of the output too.

use std::collections::BTreeSet;

use qconform_reference::Output;
use qconform_reference::internal::{Precision, Width};
use qconform_vectors::Profile;
use qconform_vectors::internal::ProductPurpose;

use super::inputs::{addends_alone, ordinary};
use super::plan::{VALUE_COLS, add, add_last, add_shape, exact, scales_and_activations, values};
use super::shapes::{PAST_16_BITS, PLAIN_LENGTHS, batches, crowded, large, shape};
use super::{Kind, arithmetic};
use crate::case::{DST, SLOTS, Shape, Slack};
use crate::op::plan::{LONG, LONGEST_ROW, MAX_ROWS, ROWS, covering};
use crate::op::{Planner, Purpose, Recipe, Series};
use crate::rng::Rng;
use crate::stop::Stop;

/// Both sides of each usual tile size, as counts of rows and of columns.
const TILE_EDGES: [usize; 19] =
    [2, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 257];
/// Row lengths in elements, around the strides of usual main loops.
const LENGTHS: [usize; 7] = [480, 512, 1024, 1280, 2048, 2304, 4352];
/// Columns in a case that is not about their number. A short tile's worth is as good as any.
const FEW: usize = 3;
/// Rows in a case that is about its values.
const VALUE_ROWS: usize = 64;

pub(super) fn generated(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    let (contract, is_quick) = (planner.contract, planner.is_quick());
    let of = |cols, rows, n| contract.constraints.legal(shape(kind, contract, cols, rows, n));
    planner.small_shapes()?;
    planner.permuted_views()?;
    for shape in tiles(kind, planner) {
        add_shape(planner, shape, Purpose::Shape)?;
    }

    let snapshot = Series {
        shape: of(VALUE_COLS, ROWS, FEW),
        recipe: exact(ProductPurpose::Payloads),
        ..planner.snapshot()
    };
    add(planner, snapshot)?;
    // A kernel may take another way through a tile that is full. A narrow sum shows one element of
    // a row in each column, so it always gets many columns.
    let is_narrow = arithmetic(contract, &of(VALUE_COLS, VALUE_ROWS, FEW)).sum != Width::F32;
    let counts = match (is_narrow, is_quick) {
        (true, _) => &[32][..],
        (false, true) => &[FEW],
        (false, false) => &[FEW, 32],
    };
    let mut has_values = false;
    for shape in BTreeSet::from_iter(counts.iter().map(|&n| of(VALUE_COLS, VALUE_ROWS, n))) {
        has_values |= values(planner, shape)?.is_some();
    }
    planner.plan.lacks_values |= !has_values;
    scales_and_activations(planner, of(LONG, ROWS / 2, FEW))?;
    activations(planner, of(2 * VALUE_COLS, ROWS, FEW))?;
    if is_quick {
        planner.plan.skipped.add("the profile is quick", "the sizes of real models");
    }
    Ok(())
}

/// Whether there is time for launches that take a software driver seconds.
fn has_time(planner: &Planner<'_>) -> bool {
    planner.subject.characteristics().is_gpu || planner.profile == Profile::Exhaustive
}

/// Each extent as large as in a real model. A software driver gets several at once only in the
/// exhaustive profile, since each such launch takes it seconds.
pub(super) fn real_sizes(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    let contract = planner.contract;
    let of =
        |cols, rows, n| Shape { ne2: 1, own: [n, 1, 1], ..shape(kind, contract, cols, rows, n) };
    let mut shapes =
        vec![of(LONGEST_ROW, 5, 2), of(PAST_16_BITS, 3, 2), of(1, 5, 4097), of(4096, 20, 35)];
    let (vocabulary, layers) = (of(1, MAX_ROWS, 2), large(kind, contract));
    if has_time(planner) {
        shapes.extend([vocabulary].into_iter().chain(layers));
    } else {
        shapes.push(if contract.scheme.block_len <= 64 {
            vocabulary
        } else {
            of(1, 65_536 + 3, 2)
        });
        let why = "a software driver gets them in the exhaustive profile";
        planner.plan.too_large.add(why, "the products of whole layers");
    }
    shapes.extend(crowded(kind, contract));
    add_last(planner, shapes)?;
    if kind == Kind::Vector {
        planner.long_rows()?;
    }
    crossed(kind, planner)
}

/// Sizes, layouts and values that choose a kernel's path, each in the company of each other.
fn crossed(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    const COLS: [usize; 4] = [64, 1312, 4576, 12_800];
    const ROWS: [usize; 4] = [3, 64, 131, 256];
    const COLUMNS: [usize; 7] = [1, 2, 4, 6, 17, 64, 300];
    /// `ne2`, `ne3`, and the last two of the operation's own extents.
    const HEADS: [[usize; 4]; 4] = [[1, 1, 1, 1], [2, 1, 1, 1], [2, 3, 3, 2], [8, 1, 12, 1]];
    const EXPERTS: [[usize; 4]; 4] = [[2, 1, 1, 1], [8, 1, 4, 4], [24, 1, 22, 1], [384, 1, 2, 2]];
    /// The most products in a launch on a software driver, with tiles counted as full. A GPU gets more.
    const MAX_PRODUCTS: usize = 1 << 23;

    let contract = planner.contract;
    let of = |[cols, rows, n, batches, gaps, _]: [usize; 6]| {
        let [ne2, ne3, second, third] =
            if kind == Kind::Experts { EXPERTS } else { HEADS }[batches];
        let slack = [[Slack::default(), Slack::ROOMY][gaps]; SLOTS];
        let matrix = shape(kind, contract, COLS[cols], ROWS[rows], 1);
        contract.constraints.legal(Shape {
            ne2,
            ne3,
            own: [COLUMNS[n], second, third],
            slack,
            ..matrix
        })
    };
    let cost = |choices| {
        let shape: Shape = of(choices);
        let columns = contract.extents(DST, &shape)[1..].iter().product::<usize>();
        let matrices =
            if kind == Kind::Experts { shape.ne2.min(columns) } else { columns / shape.own[0] };
        let least = if kind == Kind::Vector { 1 } else { 16 };
        contract.cols(&shape)
            * (shape.rows.max(least) * columns.max(least * matrices))
                .max(shape.rows * shape.batches())
    };
    let large_x = powers(planner, &of([0; 6])).iter().find(|power| **power > 0);
    let counts = [
        COLS.len(),
        ROWS.len(),
        if kind == Kind::Vector { 1 } else { COLUMNS.len() },
        HEADS.len(),
        2,
        1 + large_x.iter().len(),
    ];
    for choices in covering(
        counts,
        cost,
        MAX_PRODUCTS << if has_time(planner) { 4 } else { 0 },
        &mut Rng::new(planner.seed, "crossed", 0),
    ) {
        let shape = of(choices);
        planner.add_if_new(shape);
        // Only the usual inputs have addends, so these come beside them.
        if let Some(&power) =
            large_x.filter(|_| choices[5] == 1 && planner.refusal(&shape).is_none())
        {
            let name = format!("x in steps of 2^{power} in {}", contract.constraints.words(&shape));
            planner.add_size(&name, shape, 1, exact(ProductPurpose::Magnitude(power)));
        }
    }
    Ok(())
}

/// Both sides of every tile's edge in each extent, and then in several at once.
fn tiles(kind: Kind, planner: &Planner<'_>) -> Vec<Shape> {
    let (contract, step) = (planner.contract, if planner.is_quick() { 4 } else { 1 });
    let of = |cols, rows, n| shape(kind, contract, cols, rows, n);
    let mut shapes = Vec::new();
    for count in TILE_EDGES.into_iter().step_by(step) {
        shapes.extend([of(64, count, FEW), of(64, 5, count)]);
    }
    let short = (1..=9).map(|blocks| blocks * contract.scheme.block_len).chain(PLAIN_LENGTHS);
    shapes.extend(short.chain(LENGTHS).step_by(step).map(|cols| of(cols, 9, FEW)));
    shapes.extend([of(512, 33, 17), of(64, 64, 64), of(64, 133, 131)]);
    for (ne2, ne3, [second, third]) in batches(kind).into_iter().step_by(step.min(3)) {
        let n = if ne2 * second > 256 { 2 } else { 9 };
        shapes.push(Shape { ne2, ne3, own: [n, second, third], ..of(64, 6, n) });
    }
    if kind == Kind::Experts {
        // More tokens for an expert than a tile holds, beside experts that have none.
        shapes.extend([1, 2].map(|x_rows| Shape { ne2: 4, own: [150, 2, x_rows], ..of(64, 9, 1) }));
    }
    shapes
}

/// The powers of two, beyond the usual ones, that the kernel must take as the unit of `x`.
fn powers(planner: &mut Planner<'_>, shape: &Shape) -> &'static [i32] {
    let (contract, arithmetic) = (planner.contract, arithmetic(planner.contract, shape));
    // An f16 holds `x`, or the scales of its blocks, down to its last subnormal.
    let holds_f16 = match contract.activation_type() {
        Some(kind) => kind == Output::F16,
        None => contract.activations.fields[0].size == Output::F16.bytes(),
    };
    match (arithmetic.x, holds_f16) {
        _ if contract.output == Output::F16 || arithmetic.precision() != Precision::F32 => &[],
        (Width::F32 | Width::Bf16, false) => &[-80, -40, -25, 17, 40, 64],
        // A kernel that quantises `x` may keep its steps in f16.
        (Width::Q8(_), false)
            if contract.stores_f16_subnormals && planner.takes_f16_subnormals() =>
        {
            &[-24, -17]
        }
        (_, true) if contract.keeps_f16_subnormals && planner.takes_f16_subnormals() => &[-24, -17],
        _ => &[],
    }
}

/// The activations that an engine is not sent, because some path of it would narrow them.
fn activations(planner: &mut Planner<'_>, shape: Shape) -> Result<(), Stop> {
    let contract = planner.contract;
    let arithmetic = arithmetic(contract, &shape);
    let mut kinds = vec![("x of zeros".to_owned(), Recipe::new(addends_alone), 2)];
    if arithmetic.precision() == Precision::F32 {
        kinds.push(("one ordinary activation".to_owned(), ordinary(1), 8));
        let magnitude = |&power| {
            (format!("x in steps of 2^{power}"), exact(ProductPurpose::Magnitude(power)), 1)
        };
        kinds.extend(powers(planner, &shape).iter().map(magnitude));
    }
    for (name, recipe, cases) in kinds {
        add(planner, planner.own_blocks(&name, recipe).repeating(shape, cases))?;
    }
    Ok(())
}
