//! The failures' triage data, packed for the script. `assets/pictures.js` has the other side.
//!
//! Failures of one scheme share its layout, and most elements of a shrunk block share a formula,
//! so both are stored once.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Page;
use crate::extents::OutputMap;
use crate::text::inline;
use crate::{JobRecord, SchemeLayout, ShrunkBlock, Triage, Wire};

/// JSON that is safe inside a `<script>` element.
pub(super) fn json(page: &Page) -> String {
    let layouts: BTreeMap<_, _> = page.run.schemes.iter().map(|s| (s.name.as_str(), s)).collect();
    let mut shared = Shared::default();
    let mut jobs = BTreeMap::new();
    for entry in &page.entries {
        if let Some(triage) = &entry.job.triage {
            let layout = layouts.get(entry.job.scheme.as_str()).copied();
            jobs.insert(&entry.anchor, pack(entry.job, triage, layout, &mut shared));
        }
    }
    json!({ "shared": shared.values, "jobs": jobs }).to_string().replace('<', "\\u003c")
}

#[derive(Default)]
struct Shared {
    values: Vec<Value>,
    indices: BTreeMap<String, usize>,
}

impl Shared {
    fn index_of(&mut self, value: Value) -> usize {
        *self.indices.entry(value.to_string()).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

fn pack(
    job: &JobRecord,
    triage: &Triage,
    layout: Option<&SchemeLayout>,
    shared: &mut Shared,
) -> Value {
    // An earlier release did not say which positions it had probed, so only a count shows that one was.
    let is_partial =
        triage.heat.iter().fold(0_u64, |sum, count| sum.saturating_add(*count)) < job.mismatches;
    let uncounted =
        (0..).zip(&triage.heat).filter(|(_, count)| is_partial && **count == 0).map(|(at, _)| at);
    let (unit, unprobed) =
        (job.unit(), job.unprobed.clone().unwrap_or_else(|| uncounted.collect()));
    json!({
        "unit": unit,
        "length": layout.map_or(0, |s| if unit == "byte" { s.block_bytes } else { s.block_len }),
        "heat": { "counts": triage.heat, "unprobed": runs(unprobed.into_iter()), "mismatches": job.mismatches },
        "map": job.output_map.as_ref().map(|map| OutputMap { case: inline(&map.case), ..map.clone() }),
        "block": triage.block.as_ref().map(|block| pack_block(block, layout, shared)),
        "wires": Vec::from_iter(triage.wiring.iter().map(pack_wire)),
    })
}

fn pack_block(block: &ShrunkBlock, layout: Option<&SchemeLayout>, shared: &mut Shared) -> Value {
    let elements = block.elements.iter();
    let fields = layout.into_iter().flat_map(|layout| &layout.fields);
    let makeup = json!({
        "fields": Vec::from_iter(fields.map(|f| json!([inline(&f.name), f.offset, f.size]))),
        "values": Vec::from_iter(block.values.iter().map(|v| json!([inline(&v.name), v.bits]))),
        "depends": Vec::from_iter(elements.clone().map(|element| &element.depends)),
    });
    let wrong = elements.clone().zip(0..).filter(|(element, _)| element.wrong).map(|(_, at)| at);
    json!({
        "makeup": shared.index_of(makeup),
        "bytes": block.bytes,
        "output": inline(&block.output),
        "expected": Vec::from_iter(elements.clone().map(|element| element.expected)),
        "actual": Vec::from_iter(elements.clone().map(|element| element.actual)),
        "wrong": runs(wrong),
        "formulas": Vec::from_iter(elements.map(|e| shared.index_of(inline(&e.formula).into()))),
    })
}

fn pack_wire(wire: &Wire) -> Value {
    let [expected, actual] = [&wire.expected, &wire.actual].map(|at| runs(at.iter().copied()));
    json!([inline(&wire.value), inline(&wire.field), expected, actual, wire.bits])
}

/// Positions as runs, each its first and its last.
fn runs(positions: impl Iterator<Item = u32>) -> Vec<[u32; 2]> {
    let mut positions: Vec<u32> = positions.collect();
    positions.sort_unstable();
    positions.chunk_by(|a, b| b - a <= 1).map(|run| [run[0], run[run.len() - 1]]).collect()
}
