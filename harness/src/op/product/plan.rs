//! The cases of a product: shapes on both sides of what engines choose kernels by, and values on
//! each of their paths.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use qconform_reference::Deviation;
use qconform_reference::internal::{Arithmetic, Precision, Width};
use qconform_vectors::SuiteKind;
use qconform_vectors::internal::{
    Product, ProductPurpose, has_f16_subnormals, ordinary_x, scale_count, set_ordinary_scales,
};
use qconform_vectors::matvec::{Request, Style};

use super::{IDS, Kind, X, arithmetic};
use crate::case::{Exactness, Holds, Shape, Slack};
use crate::op::plan::{LONGEST_ROW, MAX_ROWS};
use crate::op::{Contract, Digest, Draw, Planner, Purpose, Recipe, Series};
use crate::stop::Stop;
use crate::sync::lock;

/// Counts of columns: each that a mat-vec kernel is unrolled for, and both sides of each tile.
const COLUMNS: [usize; 25] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 127, 128, 129, 256, 257, 512,
];
const ROWS: [usize; 26] = [
    1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 256, 257,
    512, 513,
];
/// Row lengths in elements, besides every short one.
const LENGTHS: [usize; 11] = [480, 512, 768, 1024, 1280, 1792, 2048, 2304, 3840, 4096, 4352];
/// The row lengths of a plain type, which has no blocks to round them to.
const PLAIN_LENGTHS: [usize; 10] = [15, 16, 17, 31, 32, 33, 63, 64, 65, 127];
/// Counts of columns that take different kernels in some engine. Every kind of value is sent in each.
const PATH_COLUMNS: [usize; 6] = [2, 4, 8, 9, 33, 128];
/// Experts, and how many of them a token uses, as in published mixtures.
const MIXTURES: [(usize, usize); 8] =
    [(1, 1), (2, 1), (8, 2), (32, 4), (33, 6), (128, 8), (256, 8), (512, 10)];
/// Rows in a case that is about its values, a whole tile of any kernel.
const VALUE_ROWS: usize = 128;
/// Any layout of repacked weights takes a multiple of this many rows.
const TILE_ROWS: usize = 32;
/// A row length that 16 bits do not hold.
const PAST_16_BITS: usize = 65_536 + 256;
/// The row length of a case that is about its values. Every block fits it, and a sum over it has room for any payload.
const VALUE_COLS: usize = 256;
/// A gap of this many items keeps every stride as aligned as a real view's.
const GAP: usize = 8;
/// Non-zero activations in a sparse ordinary case. The bound grows with their number.
const SPARSE: usize = 4;

/// A product of one matrix with `n` columns, or with `n` tokens that each use both of two experts.
fn shape(kind: Kind, contract: &Contract, cols: usize, rows: usize, n: usize) -> Shape {
    let matrix = Shape::matrix(cols.div_ceil(contract.scheme.block_len), rows);
    match kind {
        Kind::Experts => Shape { ne2: 2, own: [n, 2, 1], ..matrix },
        _ => Shape { own: [n, 1, 1], ..matrix },
    }
}

/// The counts of columns that a plan goes through where it cannot try them all.
fn paths(kind: Kind, is_quick: bool) -> Vec<usize> {
    let of_matrix = if is_quick { &[4, 33][..] } else { &PATH_COLUMNS };
    match kind {
        Kind::Vector => vec![1],
        Kind::Matrix => of_matrix.to_vec(),
        Kind::Experts if is_quick => vec![1, 33],
        Kind::Experts => vec![1, 4, 9, 128],
    }
}

pub(super) fn generated(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    for wanted in shapes(kind, planner.contract, planner.is_quick()) {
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

/// The simplest first. An engine may take only whole tiles, so most counts come with such, too.
fn shapes(kind: Kind, contract: &Contract, is_quick: bool) -> Vec<Shape> {
    let block_len = contract.scheme.block_len;
    let of = |cols, rows, n| shape(kind, contract, cols, rows, n);
    let (ns, step) = (paths(kind, is_quick), if is_quick { 5 } else { 1 });
    // Each count meets two of the paths, which take turns.
    let two = |turn: usize| [ns[turn % ns.len()], ns[(turn + ns.len() / 2) % ns.len()]];
    let mut shapes = Vec::new();
    for (turn, rows) in ROWS.into_iter().enumerate().step_by(step) {
        shapes.extend(two(turn).map(|n| of([256, 512, 96][turn % 3], rows, n)));
    }
    for n in COLUMNS.into_iter().step_by(step).filter(|_| kind != Kind::Vector) {
        shapes.extend([of(256, 19, n), of(512, 48, n)]);
    }
    let short = (1..=9).map(|blocks| blocks * block_len).chain(PLAIN_LENGTHS);
    for (turn, cols) in short.chain(LENGTHS).enumerate().step_by(step) {
        shapes.extend(two(turn).into_iter().zip([32, 11]).map(|(n, rows)| of(cols, rows, n)));
    }
    for (turn, (ne2, ne3, own)) in batches(kind).into_iter().enumerate() {
        let rows = if ne2 > 32 { 8 } else { [16, 21][turn % 2] };
        shapes.extend(two(turn).map(|n| Shape {
            ne2,
            ne3,
            own: [n, own[0], own[1]],
            ..of(256, rows, n)
        }));
    }
    shapes
}

/// The two extents of the matrices, and the last two of the operation's own.
fn batches(kind: Kind) -> Vec<(usize, usize, [usize; 2])> {
    match kind {
        Kind::Experts => MIXTURES
            .into_iter()
            .flat_map(|(all, used)| [(all, 1, [used, 1]), (all, 1, [used, used])])
            .collect(),
        _ => vec![
            (3, 1, [1, 1]),
            (1, 2, [1, 1]),
            (3, 2, [1, 1]),
            (1, 1, [4, 1]),
            (3, 1, [2, 1]),
            (2, 3, [1, 2]),
            (2, 2, [3, 2]),
            (8, 1, [4, 1]),
        ],
    }
}

/// Each way in which an input is a view. Those that a model's graph has come first, so that an
/// engine which aborts on a rare one has been through the others.
fn views(kind: Kind, contract: &Contract, is_quick: bool) -> Vec<Shape> {
    let gaps = |gaps| Slack { gaps, ..Slack::default() };
    let swap = |swap| Slack { swap, ..Slack::default() };
    let kinds = |[ne0, ne1, ..]: [usize; 4]| {
        let row = ne0 + GAP;
        [
            Slack { offset: 1, ..Slack::default() },
            // Parts of a larger tensor, whose gaps are whole rows and matrices.
            gaps([0, GAP, 0, 0]),
            gaps([0, 0, GAP * ne0, 0]),
            gaps([0, 0, 0, ne0 * ne1]),
            Slack { offset: 3, ..gaps([0, GAP, GAP * row, row * (ne1 + GAP)]) },
            swap(1),
            swap(1),
            swap(2),
            gaps([0, 0, GAP, 0]),
            gaps([0, 0, 0, GAP]),
        ]
    };
    let inputs = contract.op.facts().operands.iter().filter(|spec| spec.holds != Holds::Results);
    let mut shapes = Vec::new();
    for turn in 0..kinds([1; 4]).len() {
        for (spec, n) in inputs
            .clone()
            .flat_map(|spec| paths(kind, is_quick).into_iter().map(move |n| (spec, n)))
        {
            let matrix = shape(kind, contract, 256, 16, n);
            let mut view = contract.constraints.legal(match kind {
                Kind::Experts => Shape { ne2: 5, own: [n, 3, 3], ..matrix },
                _ => Shape {
                    ne2: 3,
                    ne3: 2 - usize::from(turn == 6),
                    own: [n, 1 + (turn + n) % 2, 1],
                    ..matrix
                },
            });
            *view.slack_mut(spec.operand) = kinds(contract.extents(spec.operand, &view))[turn];
            shapes.push(view);
        }
    }
    if kind == Kind::Matrix {
        // One matrix for batches along both dimensions.
        shapes.extend(
            paths(kind, is_quick)
                .into_iter()
                .map(|n| Shape { own: [n, 3, 2], ..shape(kind, contract, 256, TILE_ROWS, n) }),
        );
    }
    shapes
}

/// Adds shapes that are tried one after another, and only while all else has passed.
fn add_last(planner: &mut Planner<'_>, shapes: Vec<Shape>) -> Result<(), Stop> {
    shapes.into_iter().try_for_each(|shape| add_shape(planner, shape, Purpose::RealSize))
}

/// Adds one case. Repacked weights must be whole tiles, and often one matrix, so a shape that is
/// refused is listed, and then tried like that.
fn add_shape(planner: &mut Planner<'_>, wanted: Shape, purpose: Purpose) -> Result<(), Stop> {
    let constraints = &planner.contract.constraints;
    let tiled = Shape { rows: wanted.rows.next_multiple_of(TILE_ROWS), ..wanted };
    let shared =
        Shape { ne2: 1, ne3: 1, own: [wanted.own[0], wanted.ne2 * wanted.own[1], 1], ..tiled };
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

/// Every kind of value, in one shape. Returns its arithmetic, if the subject takes that shape.
fn values(planner: &mut Planner<'_>, shape: Shape) -> Result<Option<Arithmetic>, Stop> {
    let (contract, shape) = (planner.contract, planner.contract.constraints.legal(shape));
    let words = contract.constraints.words(&shape);
    let name = |what: &str| format!("{what} in {words}");
    if let Err(stop) = planner.modest(shape) {
        return planner.add(&name("values"), Err(stop)).map(|()| None);
    }
    contract.op.prepare(planner.subject, &shape)?;
    let (arithmetic, n) = (arithmetic(contract, &shape), shape.own[0]);
    let exact = |purpose| Recipe::new(move |draw| make_exact(draw, purpose));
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
    let may_flush = contract.allowance.always.contains(Deviation::F16Flush);
    let bits = |scale| ("every bit of a scale", ProductPurpose::ScaleBits(scale), 4);
    let mut kinds: Vec<_> = (0..scale_count(contract.scheme)).map(bits).collect();
    kinds.push(("random payloads", ProductPurpose::Payloads, 2));
    kinds.extend(
        [-10, -5, 4]
            .map(|power| ("small and large activations", ProductPurpose::Magnitude(power), 1)),
    );
    if matches!(arithmetic.x, Width::Q8(_)) {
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
        match arithmetic.sum {
            Width::Bf16 => {
                planner.plan.skipped.add("no bound is derived for a bf16 sum", "ordinary inputs")
            }
            _ => add(
                planner,
                planner
                    .own_blocks(&name(what), ordinary(nonzero))
                    .repeating(shape, if n > 9 { 1 } else { 4 }),
            )?,
        }
    }
    Ok(Some(arithmetic))
}

pub(super) fn real_sizes(kind: Kind, planner: &mut Planner<'_>) -> Result<(), Stop> {
    let contract = planner.contract;
    let of = |cols, rows, n| shape(kind, contract, cols, rows, n);
    // The vocabulary's rows are a whole number of tiles, which every engine takes.
    let vocabulary = MAX_ROWS / 64 * 64;
    let shapes = match kind {
        Kind::Vector => vec![
            of(LONGEST_ROW, 64, 1),
            of(PAST_16_BITS, 32, 1),
            of(14_336, 64, 1),
            of(1, vocabulary, 1),
            of(1, MAX_ROWS, 1),
            of(4096, 4104, 1),
        ],
        Kind::Matrix => vec![
            of(LONGEST_ROW, 32, 9),
            of(14_336, 32, 5),
            of(1, vocabulary / 4 + 64, 9),
            of(4096, 4104, 2),
            of(4096, 256, 512),
            if contract.scheme.is_quantised() {
                of(PAST_16_BITS, 192, 64)
            } else {
                of(PAST_16_BITS, 32, 17)
            },
            // Enough of the largest tiles that an engine has no need to take smaller ones.
            of(256, 2048, 512),
        ],
        Kind::Experts => {
            let mixture = |cols, rows, tokens| Shape {
                ne2: 128,
                own: [tokens, 8, 1],
                ..of(cols, rows, tokens)
            };
            vec![
                of(14_336, 32, 9),
                mixture(2048, 72, 1),
                mixture(512, 32, 512),
                Shape { own: [4097, 1, 1], ..of(256, 16, 1) },
            ]
        }
    };
    add_last(planner, [shapes, views(kind, contract, false)].concat())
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

/// Adds a series, or lists it if the subject does not take its shape.
fn add(planner: &mut Planner<'_>, series: Series) -> Result<(), Stop> {
    let Some(stop) = planner.refusal(&series.shape) else {
        // A probe could end the job, so the sweep makes those of the last cases only once it is there.
        if !series.purpose.is_optional() {
            planner.contract.op.prepare(planner.subject, &series.shape)?;
        }
        planner.plan.series.push(Series { digest: Digest::Unportable, ..series });
        return Ok(());
    };
    if series.purpose.is_optional() && series.shape.is_tight() {
        planner.plan.too_large.add(&stop.words(), &series.name);
        return Ok(());
    }
    planner.add(&series.name, Err(stop))
}

/// Gives a case the strongest inputs that are exact on its path.
pub(super) fn make_exact(draw: &mut Draw<'_>, purpose: ProductPurpose) {
    let product = begin(draw);
    let x = product.make(purpose, &mut draw.case.blocks);
    draw.case.set(X, x);
}

/// Realistic scales, unless the blocks are a model's, and at most this many Gaussian activations.
fn ordinary(nonzero: usize) -> Recipe {
    Recipe::new(move |draw| {
        let Product { scheme, arithmetic, cols, columns, seed, .. } = begin(draw);
        if draw.series.tensor().is_none() {
            set_ordinary_scales(scheme, arithmetic.precision(), seed, &mut draw.case.blocks);
        }
        let f16_arithmetic = arithmetic.precision() == Precision::F16;
        let request = Request {
            scheme,
            seed,
            index: draw.index,
            style: Style::Dense,
            cols,
            rows: 1,
            batches: columns,
            f16_x: false,
            f16_arithmetic,
        };
        draw.case.set(X, ordinary_x(&request, nonzero));
        draw.case.exactness = Exactness::Ordinary;
    })
}

/// Routes the case's tokens, if it has any, and returns what the generator must know of it.
fn begin(draw: &mut Draw<'_>) -> Product {
    let (contract, shape) = (draw.contract, draw.case.shape);
    if contract.op.holding(Holds::Experts).is_some() && draw.series.tensor().is_none() {
        route(draw);
    }
    draw.case.arithmetic = arithmetic(contract, &shape);
    Product {
        scheme: contract.scheme,
        arithmetic: draw.case.arithmetic,
        cols: contract.cols(&shape),
        columns: contract.extents(X, &shape)[1..].iter().product(),
        seed: draw.rng.below(usize::MAX) as u64,
        has_subnormals: !contract.allowance.always.contains(Deviation::F16Flush),
    }
}

/// Gives each token different experts. In every other case a few are crowded and the rest empty.
/// The last expert is always among those that can be chosen.
fn route(draw: &mut Draw<'_>) {
    let is_even = draw
        .contract
        .paths
        .as_ref()
        .is_some_and(|paths| lock(&paths.needs_even_experts).contains(&draw.case.shape));
    let (Shape { ne2, own: [_, used, _], .. }, rng) = (draw.case.shape, &mut draw.rng);
    let mut experts: Vec<_> = (0..ne2 as i32).rev().collect();
    if is_even || rng.below(2) == 0 {
        (1..ne2).for_each(|at| experts.swap(at, 1 + rng.below(at)));
        experts.truncate(used + usize::from(!is_even));
    }
    for ids in draw.case.get_mut::<i32>(IDS).chunks_mut(used) {
        for (slot, id) in ids.iter_mut().enumerate() {
            let other = slot + rng.below(experts.len() - slot);
            experts.swap(slot, other);
            *id = experts[slot];
        }
    }
}
