//! What a pass shows, and what it leaves out.

use std::collections::BTreeMap;

use qconform_vectors::internal::has_f16_dense_x;

use super::rig::Rig;
use super::shape::Shape;
use crate::formula::Var;
use crate::job::{Op, SubjectSpec, Tensor};

/// The counts of a shape that a user would ask about, by their plural names.
pub(super) fn counts(rig: &Rig<'_>, shape: &Shape) -> BTreeMap<&'static str, u64> {
    let block_len = rig.job.scheme.block_len;
    let mut counts =
        vec![("elements", rig.decoded_elements(shape).max(shape.blocks() * block_len))];
    if !rig.freedom.is_flat() {
        counts.extend([("columns", shape.row_blocks * block_len), ("rows", shape.rows)]);
    }
    counts.extend((rig.job.op == Op::GetRows).then_some(("ids", shape.ids[0])));
    counts.extend((shape.batches() > 1).then_some(("batches", shape.batches())));
    counts.into_iter().map(|(name, count)| (name, count as u64)).collect()
}

/// What the job's operation and manifest keep from being tried.
pub(super) fn left_out(rig: &Rig<'_>) -> Vec<String> {
    let mut phrases = Vec::new();
    if rig.call.f16_precision && rig.job.op != Op::Repack {
        phrases.push("exact inputs were reduced to what f16 arithmetic keeps exact".to_owned());
    }
    if rig.job.op == Op::MatVec && rig.call.f16_precision {
        phrases.push(
            "activations and scales were such that no f16 could overflow or underflow".to_owned(),
        );
    }
    if rig.job.op == Op::MatVec && rig.call.f16_precision && !has_f16_dense_x(rig.job.scheme) {
        phrases.push("most entries of x were always zero".to_owned());
    }
    if rig.job.op == Op::MatVec {
        phrases.push("x had one column only".to_owned());
    }
    let names: Vec<_> = unmentioned(rig).map(|var| var.to_string()).collect();
    if !names.is_empty() && matches!(rig.job.subject, SubjectSpec::Kernel(_)) {
        phrases.push(format!("never varied, since no formula mentions them: {}", names.join(", ")));
    }
    phrases
}

/// The extents, offsets and strides that stayed at one, zero and tight.
fn unmentioned<'a>(rig: &'a Rig<'_>) -> impl Iterator<Item = Var> + 'a {
    let (op, freedom) = (rig.job.op, &rig.freedom);
    // A stride means nothing along an extent of one.
    let has_extent = move |tensor, dimension| match (tensor, dimension) {
        (Tensor::Ids, 0) => true,
        (Tensor::Ids, 1 | 2) => freedom.mentions(Var::IdsNe(dimension)),
        (Tensor::Ids, _) | (Tensor::X, 1) => false,
        (Tensor::Dst, 1) => op != Op::MatVec && op != Op::Scales,
        (_, 1) => true,
        (_, 2) => freedom.mentions(Var::Ne2),
        (_, 3) => freedom.mentions(Var::Ne3),
        _ => false,
    };
    let of_tensor = move |tensor| {
        let dimensions = (0..4).filter(move |&dimension| has_extent(tensor, dimension));
        [Var::Offset(tensor)].into_iter().chain(dimensions.map(move |d| Var::Stride(tensor, d)))
    };
    let tensors = Tensor::ALL.into_iter().filter(move |&tensor| op.has(tensor));
    let all = [Var::Ne2, Var::Ne3].into_iter().chain(tensors.flat_map(of_tensor));
    all.filter(|var| !freedom.mentions(*var))
}
