//! Gives a drawn case its scales, activations and experts.

use qconform_reference::Deviation;
use qconform_reference::internal::{CutSums, GROUPS, Precision, Width};
use qconform_vectors::internal::{Product, ProductPurpose, ordinary_x, set_ordinary_scales};
use qconform_vectors::matvec::{Request, Style};

use super::{IDS, X, arithmetic};
use crate::case::{Exactness, Holds, Shape};
use crate::op::{Draw, Recipe, activations};
use crate::sync::lock;

/// Gives a case the strongest inputs that are exact on its path. Any addends stay zero.
pub(super) fn make_exact(draw: &mut Draw<'_>, purpose: ProductPurpose) -> Product {
    let product = begin(draw, Exactness::Exact);
    let x = product.make(purpose, &mut draw.case.blocks);
    draw.case.set(X, x);
    product
}

/// Exact inputs that are about a case's shape, with no zero among its addends.
pub(super) fn make_usual(draw: &mut Draw<'_>) {
    let addends = &draw.contract.optional_inputs;
    let product = make_exact(
        draw,
        if addends.is_empty() { ProductPurpose::Shape } else { ProductPurpose::Biased },
    );
    for &operand in addends {
        let count = draw.case.inputs[&operand].len();
        draw.case.set(operand, product.addends(operand.slot as u64, count));
    }
}

/// Activations of zero, so that each output is just its addend, which can then use every bit that
/// the sum has. The addends take turns.
pub(super) fn addends_alone(draw: &mut Draw<'_>) {
    let sum = make_exact(draw, ProductPurpose::Shape).arithmetic.sum;
    draw.case.get_mut::<f32>(X).fill(0.0);
    let addends = &draw.contract.optional_inputs;
    let Some(&operand) = addends.get(draw.index as usize % addends.len().max(1)) else { return };
    for addend in draw.case.get_mut::<f32>(operand) {
        // From 2^-8 up to 2^8, in either sign.
        let size = f32::from_bits((119 << 23) + draw.rng.below(16 << 23) as u32);
        *addend = sum.nearest([size, -size][draw.rng.below(2)]);
    }
}

/// Realistic scales, unless the blocks are a model's, and at most this many Gaussian activations.
pub(super) fn ordinary(nonzero: usize) -> Recipe {
    let mut recipe = Recipe::new(move |draw| {
        let Product { scheme, arithmetic, cols, columns, seed, has_subnormals } =
            begin(draw, Exactness::Ordinary);
        if draw.series.tensor().is_none() {
            set_ordinary_scales(scheme, arithmetic.precision(), seed, &mut draw.case.blocks);
        }
        let request = Request {
            scheme,
            seed,
            index: draw.index,
            style: Style::Dense,
            cols,
            rows: 1,
            batches: columns,
            f16_x: false,
            f16_arithmetic: arithmetic.precision() == Precision::F16,
        };
        let mut x = ordinary_x(&request, nonzero);
        activations::fit(draw.contract.activations, &mut x, has_subnormals);
        draw.case.set(X, x);
    });
    recipe.is_portable = false;
    recipe
}

/// Routes the case's tokens, if it has any, and returns what the generator must know of it.
fn begin(draw: &mut Draw<'_>, exactness: Exactness) -> Product {
    let (contract, shape) = (draw.contract, draw.case.shape);
    if contract.op.holding(Holds::Experts).is_some() && draw.series.tensor().is_none() {
        route(draw);
    }
    let mut arithmetic = arithmetic(contract, &shape);
    if contract.activations.is_quantised() {
        arithmetic.x = match exactness {
            // Blocks that we write lose nothing. The bound for 8 bits is also the one for cut sums.
            Exactness::Ordinary if CutSums::of(contract.scheme).is_some() => Width::Q8(GROUPS[0]),
            Exactness::Ordinary if matches!(arithmetic.x, Width::Q8(_)) => Width::F32,
            Exactness::Ordinary => arithmetic.x,
            // A narrow sum has no room for a 127, and such blocks need none.
            _ if arithmetic.sum != Width::F32 => arithmetic.sum,
            _ => Width::Q8(contract.activations.block_len),
        };
    }
    (draw.case.arithmetic, draw.case.exactness) = (arithmetic, exactness);
    Product {
        scheme: contract.scheme,
        arithmetic,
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
