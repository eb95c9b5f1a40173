//! Puts a wrong element into words and numbers.

use qconform_reference::internal::BoundedDot;
use qconform_reference::{Output, Scheme};
use qconform_reports::Mismatch;

use super::case::{Case, Exactness};
use super::compare::Difference;
use super::rig::Rig;
use super::shape::Shape;
use super::tally::Launched;
use crate::job::{Item, Op};

/// The record of a wrong element in a planned case.
pub(super) fn mismatch(launched: &Launched<'_>, difference: &Difference) -> Mismatch {
    let Launched { rig, series, id, case, poison } = *launched;
    let mut mismatch = describe(rig, case, difference);
    mismatch.case.clone_from(&series.name);
    if let Some(tensor) = series.tensor() {
        let scheme = rig.job.scheme;
        let block = series.block_number(rig, id.1, mismatch.block as usize);
        let within = if rig.job.op == Op::Repack { 0 } else { mismatch.element };
        let element = block * scheme.block_len as u64 + within;
        mismatch.block = block;
        mismatch.tensor = Some(tensor.name.clone());
        let is_sum = mismatch.row.is_some() && mismatch.column.is_none();
        mismatch.row = Some(element / tensor.cols);
        mismatch.column = (!is_sum).then_some(element % tensor.cols);
    }
    // One byte of a repack is too little to tell poison from chance.
    let is_poison = |buffer| {
        let word = poison.word(buffer);
        match rig.output_type().map(Output::bytes) {
            Some(2) => [word & 0xffff, word >> 16].contains(&difference.actual),
            Some(_) => word == difference.actual,
            None => false,
        }
    };
    let mut buffers = rig.call.bind.value.iter().enumerate();
    if buffers.any(|(buffer, items)| items.iter().any(Item::is_output) && is_poison(buffer)) {
        mismatch.actual_value = "the poison that was there".to_owned();
    }
    mismatch
}

/// The record of a wrong element in any case.
pub(crate) fn describe(rig: &Rig<'_>, case: &Case, difference: &Difference) -> Mismatch {
    let scheme = rig.job.scheme;
    let (block, position) =
        (difference.source / rig.positions(), difference.source % rig.positions());
    let bytes = &case.blocks[block * scheme.block_bytes..][..scheme.block_bytes];
    let row_blocks = case.shape.row_blocks;
    let mut column = Some(block % row_blocks * scheme.block_len + position);
    let formula = match (rig.job.op, case.x.is_empty().then_some(0).or_else(|| case.hot_column())) {
        (Op::Repack, _) => {
            column = None;
            let mut fields = scheme.fields.iter().filter(|field| field.offset <= position);
            let field = fields.next_back().unwrap_or(&scheme.fields[0]);
            format!("byte {} of {}", position - field.offset, field.name)
        }
        (Op::MatVec, None) => {
            column = None;
            sum(rig, case, difference)
        }
        (Op::MatVec, Some(_)) if case.exactness == Exactness::Ordinary => {
            sum(rig, case, difference)
        }
        (Op::MatVec, Some(hot)) => {
            format!("({}) * x {:?}", explain(scheme, bytes, position), case.x[hot])
        }
        (Op::Scales, _) => {
            format!(
                "the {} in {}",
                group_part(rig, case, difference.index),
                explain(scheme, bytes, position)
            )
        }
        (Op::Dequant | Op::GetRows, _) => explain(scheme, bytes, position),
    };
    let has_rows = rig.job.op == Op::MatVec || (!rig.freedom.is_flat() && rig.job.op != Op::Repack);
    Mismatch {
        case: case.shape.to_string(),
        block: block as u64,
        element: position as u64,
        tensor: None,
        row: has_rows.then_some((block / row_blocks) as u64),
        column: column.filter(|_| has_rows).map(|column| column as u64),
        expected: difference.expected,
        actual: difference.actual,
        expected_value: number(rig.output_type(), difference.expected),
        actual_value: number(rig.output_type(), difference.actual),
        formula,
        is_half: rig.output_type().is_some_and(|kind| kind.bytes() == 2),
    }
}

/// What a row's sum is made of, and how far it may round.
fn sum(rig: &Rig<'_>, case: &Case, difference: &Difference) -> String {
    let (scheme, Shape { row_blocks, rows, .. }) = (rig.job.scheme, case.shape);
    let (cols, row_bytes) = (row_blocks * scheme.block_len, row_blocks * scheme.block_bytes);
    match case.exactness {
        Exactness::Exact | Exactness::Tight => {
            format!("a sum of {cols} products, exact in any order")
        }
        Exactness::ShortenedX => {
            format!("a sum of {cols} products, in which every bit of x counts")
        }
        Exactness::Ordinary => {
            let x = &case.x[difference.index / rows * cols..][..cols];
            let row = &case.blocks[difference.index * row_bytes..][..row_bytes];
            let error = BoundedDot::new(rig.terms(), x, rig.call.output).judge(row, 0).error;
            format!("a sum of {cols} products, which rounding can move by {error:.2e} at most")
        }
    }
}

/// An element's formula. Nobody decodes an 8-bit scale by eye, so its byte is given too.
fn explain(scheme: &Scheme, block: &[u8], position: usize) -> String {
    let values = scheme.depends(position).iter().map(|&v| &scheme.values()[v]);
    let small = values.filter(|value| value.scale_format().is_some() && value.width() <= 8);
    let stored =
        small.map(|value| format!(" ({} is stored as {:#04x})", value.name, value.get(block)));
    scheme.explain(block, position) + &stored.collect::<String>()
}

/// Which part of an element's formula output `index` of a `scales` job is.
fn group_part(rig: &Rig<'_>, case: &Case, index: usize) -> &'static str {
    let elements = case.shape.blocks() * rig.job.scheme.block_len;
    let mut end = 0;
    for item in rig.items() {
        let (Item::Scales { per } | Item::Mins { per }) = *item else { continue };
        end += elements / per;
        if index < end {
            return if matches!(item, Item::Mins { .. }) { "minimum" } else { "code's factor" };
        }
    }
    "scale"
}

/// An output's bits as the shortest number that reads back the same.
pub(crate) fn number(kind: Option<Output>, bits: u32) -> String {
    match kind {
        None => bits.to_string(),
        Some(Output::I32) => bits.cast_signed().to_string(),
        Some(kind) => {
            let text = format!("{:?}", kind.to_f64(bits) as f32);
            text.strip_suffix(".0").unwrap_or(&text).to_owned()
        }
    }
}
