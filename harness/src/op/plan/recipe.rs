//! Recipes: how a case is made from the blocks that were drawn for it.

use std::sync::Arc;

use qconform_reference::Deviation;
use qconform_vectors::internal::{Product, ProductPurpose, make_awkward, make_repetitive};
use qconform_vectors::make_f16_exact;

use super::Series;
use crate::case::Case;
use crate::op::{Contract, Yields};
use crate::rng::Rng;

/// A change to a drawn case. It depends on nothing but the [`Draw`], so any case can be made again.
#[derive(Clone)]
pub(crate) struct Recipe {
    make: Arc<dyn Fn(&mut Draw<'_>) + Send + Sync>,
    /// Each drawn block fills a whole row.
    pub fills_rows: bool,
    /// A wrong subject gives the same wrong values on every device, so a digest can take them in.
    pub is_portable: bool,
    /// Its name, if it suits any blocks in any shape, so that a diagnosis can use it.
    pub general_name: Option<&'static str>,
}

/// A case in the making.
pub(crate) struct Draw<'a> {
    /// At first it has the drawn blocks, indices in order, and activations of zero.
    pub case: Case,
    pub contract: &'a Contract,
    pub series: &'a Series,
    /// The case's number in its series.
    pub index: u64,
    pub rng: Rng,
}

impl Recipe {
    pub fn new(make: impl Fn(&mut Draw<'_>) + Send + Sync + 'static) -> Self {
        Self { make: Arc::new(make), fills_rows: false, is_portable: true, general_name: None }
    }

    /// The operation's usual inputs.
    pub fn usual() -> Self {
        Self { general_name: Some("usual"), ..Self::new(|draw| draw.complete(false)) }
    }

    /// The same, with bits to spare in any sum.
    pub fn spare() -> Self {
        Self { general_name: Some("spare"), ..Self::new(|draw| draw.complete(true)) }
    }

    /// As [`Self::spare`], with the values that subjects get wrong mixed in.
    pub(in crate::op) fn awkward() -> Self {
        Self::new(|draw| {
            draw.complete(true);
            let op = draw.contract.op;
            op.add_awkward_values(draw);
        })
    }

    /// Neighbouring blocks and values are often equal.
    pub(super) fn repeats() -> Self {
        Self::new(|draw| {
            make_repetitive(draw.contract.scheme, draw.seed(), &mut draw.case.blocks);
            draw.complete(true);
        })
    }

    pub(super) fn make(&self, draw: &mut Draw<'_>) {
        (self.make)(draw);
    }
}

impl Draw<'_> {
    /// A seed of this case's own.
    pub fn seed(&self) -> u64 {
        self.series.seed ^ self.index
    }

    /// If the subject computes in f16, changes the blocks so that their elements are exact there.
    pub fn reduce_to_f16(&mut self) {
        if self.contract.f16_precision {
            make_f16_exact(self.contract.scheme, &mut self.case.blocks);
        }
    }

    /// Gives the blocks scales under which the sum of a row's weights is exact in f32, in any order.
    pub fn make_row_sums_exact(&mut self, purpose: ProductPurpose) {
        let (scheme, cols, seed) =
            (self.contract.scheme, self.contract.cols(&self.case.shape), self.seed());
        Product {
            scheme,
            arithmetic: Default::default(),
            cols,
            columns: 0,
            seed,
            has_subnormals: true,
        }
        .make(purpose, &mut self.case.blocks);
    }

    /// Makes some scales subnormal or zero, unless that would spoil an exact sum.
    pub fn make_scales_awkward(&mut self) {
        let contract = self.contract;
        let in_f16 = contract.f16_precision && contract.yields() != Yields::Bytes;
        let may_flush = in_f16 && contract.allowance.always.contains(Deviation::F16Flush);
        if contract.yields() != Yields::Sums && !may_flush {
            make_awkward(
                contract.scheme,
                self.rng.below(usize::MAX) as u64,
                in_f16,
                &mut self.case.blocks,
            );
        }
    }

    fn complete(&mut self, with_spare_bits: bool) {
        if matches!(self.contract.yields(), Yields::Elements | Yields::Groups) {
            self.reduce_to_f16();
        }
        let op = self.contract.op;
        op.complete_case(self, with_spare_bits);
    }
}
