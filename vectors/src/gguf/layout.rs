//! Finds where each tensor's data lies in its file, and holds that against the file's length.

use super::header::Header;
use super::{GgufError, Problem, Tensor, fork};

const DEFAULT_ALIGNMENT: u64 = 32;

/// The tensors of a model's parts, each with its place in its file.
pub(super) fn locate(mut parts: Vec<Header>) -> Result<Vec<Tensor>, GgufError> {
    let of_model = parts[0].keys.alignment.unwrap_or(DEFAULT_ALIGNMENT);
    let alignments = parts
        .iter()
        .map(|part| alignment(part, of_model).map_err(|cause| GgufError::new(&part.file, cause)))
        .collect::<Result<Vec<_>, _>>()?;
    fork::forget_reused_types(&mut parts, &alignments);
    for (part, alignment) in parts.iter_mut().zip(alignments) {
        place(part, alignment).map_err(|cause| GgufError::new(&part.file, cause))?;
    }
    Ok(parts.into_iter().flat_map(|part| part.tensors).collect())
}

/// The alignment that a file was written with.
///
/// Only the first part of a split model states one, and the tools differ in what they then write.
/// The `gguf` Python package pads every part to it. `gguf-split` copies the key but pads every
/// part, and a merged file, to 32. The file's length shows which happened: with a header of 147
/// bytes and 510 bytes of data, it is 672 when padded to 32, and 704 when padded to 64.
fn alignment(part: &Header, of_model: u64) -> Result<u64, Problem> {
    let stated = part.keys.alignment;
    if part.keys.split_count.is_none() || part.tensors.is_empty() {
        return Ok(stated.unwrap_or(DEFAULT_ALIGNMENT));
    }
    let choices = [stated.unwrap_or(of_model), DEFAULT_ALIGNMENT];
    let divides = |&alignment: &u64| misaligned(part, alignment).is_none();
    let fills_file = |&alignment: &u64| {
        let data_bytes = part.tensors.iter().map(|tensor| tensor.bytes.end).max().unwrap_or(0);
        let padding = part.data_len(alignment).checked_sub(data_bytes);
        padding.is_some_and(|padding| {
            padding < alignment && (part.len.is_multiple_of(alignment) || padding == 0)
        })
    };
    let mut possible = choices.into_iter().filter(divides);
    if let Some(alignment) = possible.clone().find(fills_file) {
        return Ok(alignment);
    }
    match (possible.next(), possible.next()) {
        (Some(one), Some(other))
            if stated.is_none() && part.data_start(one) != part.data_start(other) =>
        {
            Err(Problem::UnknownAlignment(one, other))
        }
        (first, _) => Ok(first.unwrap_or(choices[0])),
    }
}

fn misaligned(part: &Header, alignment: u64) -> Option<&Tensor> {
    part.tensors.iter().find(|tensor| !tensor.bytes.start.is_multiple_of(alignment))
}

/// Turns offsets in the data section into places in the file, which must exist and be disjoint.
fn place(part: &mut Header, alignment: u64) -> Result<(), Problem> {
    if let Some(Tensor { name, bytes, .. }) = misaligned(part, alignment) {
        return Err(Problem::Misaligned { name: name.clone(), offset: bytes.start, alignment });
    }
    let (data, len) = (part.data_start(alignment), part.len);
    for tensor in part.tensors.iter_mut().filter(|tensor| !tensor.bytes.is_empty()) {
        let at = data.saturating_add(tensor.bytes.start);
        let end = data.saturating_add(tensor.bytes.end);
        if end > len {
            let place = format!("the data of tensor {:?}", tensor.name);
            let needed = (tensor.bytes.end - tensor.bytes.start).into();
            return Err(Problem::Truncated { place, at, needed, len });
        }
        tensor.bytes = at..end;
    }
    let mut sorted: Vec<_> =
        part.tensors.iter().filter(|tensor| !tensor.bytes.is_empty()).collect();
    sorted.sort_by_key(|tensor| tensor.bytes.start);
    match sorted.windows(2).find(|pair| pair[0].bytes.end > pair[1].bytes.start) {
        Some(pair) => Err(Problem::Overlap(pair[0].name.clone(), pair[1].name.clone())),
        None => Ok(()),
    }
}
