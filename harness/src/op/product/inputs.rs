//! Gives a drawn case its scales, activations and experts.

use qconform_reference::Deviation;
use qconform_reference::internal::Precision;
use qconform_vectors::internal::{Product, ProductPurpose, ordinary_x, set_ordinary_scales};
use qconform_vectors::matvec::{Request, Style};

use super::{IDS, X, arithmetic};
use crate::case::{Exactness, Holds, Shape};
use crate::op::{Draw, Recipe};
use crate::sync::lock;

/// Gives a case the strongest inputs that are exact on its path.
pub(super) fn make_exact(draw: &mut Draw<'_>, purpose: ProductPurpose) {
    let product = begin(draw);
    let x = product.make(purpose, &mut draw.case.blocks);
    draw.case.set(X, x);
}

/// Realistic scales, unless the blocks are a model's, and at most this many Gaussian activations.
pub(super) fn ordinary(nonzero: usize) -> Recipe {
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
