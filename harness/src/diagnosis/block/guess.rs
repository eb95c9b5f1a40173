//! Guesses at what a subject makes of a block, which may hold only for some of its outputs.

use std::rc::Rc;

use super::bench::Point;
use super::spec::{Mark, Spec};
use crate::diagnosis::models::{self, Prediction, TINY};

/// Gives an output of a block.
pub(super) type Reader<'a> = Rc<dyn Fn(&[u8], usize) -> Prediction + 'a>;

#[derive(Clone)]
pub(super) struct Guess<'a> {
    /// A clause that follows "behaves as if".
    pub claim: String,
    pub read: Reader<'a>,
    /// Its words speak of all values. Under a condition, many such guesses agree by chance.
    pub is_general: bool,
}

impl<'a> Guess<'a> {
    pub fn new(claim: impl Into<String>, read: impl Fn(&[u8], usize) -> Prediction + 'a) -> Self {
        Self { claim: claim.into(), read: Rc::new(read), is_general: false }
    }

    pub fn general(self) -> Self {
        Self { is_general: true, ..self }
    }

    /// The subject is right for the block as `change` leaves it, which also gets the output's position.
    pub fn rewriting(
        spec: &'a Spec,
        claim: String,
        change: impl Fn(&mut [u8], usize) -> Option<()> + 'a,
    ) -> Self {
        Self::new(claim, move |block, at| {
            let mut changed = block.to_vec();
            match change(&mut changed, at) {
                Some(()) if changed == block => Prediction::Right,
                Some(()) if spec.yields_bytes() || spec.scheme.is_judged(&changed) => {
                    spec.prediction(&changed, at)
                }
                _ => Prediction::Unknown,
            }
        })
    }

    /// Whether none of these outputs refutes it. That only makes it worth the verifier's time.
    pub fn fits(&self, spec: &Spec, points: &[Point<'_>]) -> bool {
        let unit = if spec.f16_precision { 1.0 / 512.0 } else { 5e-7 };
        let kind = (!spec.yields_bytes()).then_some(spec.output);
        points.iter().all(|point| match (self.read)(point.block, point.at) {
            Prediction::Right => !point.is_wrong,
            Prediction::Is { value, size } => {
                models::gives(kind, value, unit * size + TINY, point.actual)
            }
            Prediction::Unknown | Prediction::Elsewhere => true,
        })
    }
}

impl Spec {
    /// The sum of the magnitudes of an output's terms.
    pub fn size(&self, block: &[u8], at: usize) -> f64 {
        self.terms(block).iter().map(|(_, term)| self.exact(term, at).abs()).sum()
    }

    /// What a right subject gives for an output.
    pub(super) fn prediction(&self, block: &[u8], at: usize) -> Prediction {
        match self.mark(block, at, 0) {
            Mark::Unjudged => Prediction::Unknown,
            _ => Prediction::Is { value: self.exact(block, at), size: self.size(block, at) },
        }
    }
}
