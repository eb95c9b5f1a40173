//! Notices a type id that a fork of ggml has given to a type of its own.
//!
//! A file does not say who wrote it. But ggml stores tensors with nothing but padding between them,
//! so the room that a tensor has shows whether its blocks are of the size that we expect.

use std::collections::BTreeSet;

use qconform_reference::Scheme;

use super::header::Header;

/// Forks take the next free ids, which ggml later takes too. The ids below this one, MXFP4's, are
/// older than the forks, so a wrong size there is damage.
const FIRST_REUSED_ID: u32 = 39;

pub(super) fn may_be_reused(scheme: &Scheme) -> bool {
    scheme.ggml_id >= FIRST_REUSED_ID
}

/// Makes a type unknown, in all parts, if the room of one of its tensors is not that of its scheme.
pub(super) fn forget_reused_types(parts: &mut [Header], alignments: &[u64]) {
    let (mut reused, mut fitting, mut odd_at_end) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (part, &alignment) in parts.iter().zip(alignments) {
        let stored = || part.tensors.iter().filter(|tensor| tensor.cols > 0 && tensor.rows > 0);
        let starts: BTreeSet<u64> = stored().map(|tensor| tensor.bytes.start).collect();
        for tensor in &part.tensors {
            let Some(scheme) = tensor.scheme.filter(|scheme| may_be_reused(scheme)) else {
                continue;
            };
            if !tensor.cols.is_multiple_of(scheme.block_len as u64) {
                reused.insert(scheme.ggml_id);
            }
            if tensor.bytes.is_empty() {
                continue;
            }
            let next = starts.range(tensor.bytes.start + 1..).next().copied();
            let end = next.unwrap_or(part.data_len(alignment));
            if end.checked_sub(tensor.bytes.end).is_some_and(|padding| padding < alignment) {
                fitting.insert(scheme.ggml_id);
            } else if next.is_some() {
                reused.insert(scheme.ggml_id);
            } else if end > tensor.bytes.end
                || end > tensor.bytes.start && end.is_multiple_of(alignment)
            {
                odd_at_end.insert(scheme.ggml_id);
            }
        }
    }
    // A file can also be cut short or have something appended, so its last tensor decides only if
    // no other one of the type fits.
    reused.extend(odd_at_end.difference(&fitting));

    for tensor in parts.iter_mut().flat_map(|part| &mut part.tensors) {
        if let Some(scheme) = tensor.scheme.take_if(|scheme| reused.contains(&scheme.ggml_id)) {
            tensor.type_name = format!("type {}, sized unlike {scheme}", scheme.ggml_id);
            (tensor.blocks, tensor.bytes.end) = (0, tensor.bytes.start);
        }
    }
}
