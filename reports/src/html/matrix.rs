//! The matrix: a column for each scheme, and a row for each operation and device.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Entry, Page};
use crate::Outcome;
use crate::describe::short_name;
use crate::text::inline;

/// Twice the number of schemes that exist. The lists below the matrix have no such limit.
const MAX_COLUMNS: usize = 64;

const LEGEND: [(&str, &str); 6] = [
    ("fail", "failed"),
    ("unexpected-pass", "passed unexpectedly"),
    ("unsupported", "unsupported"),
    ("known", "known failure"),
    ("permitted", "permitted deviations"),
    ("exact", "exact"),
];

/// The jobs of each scheme, most urgent first.
type Row<'a> = BTreeMap<&'a str, Vec<&'a Entry<'a>>>;

pub(super) fn section(page: &Page) -> Markup {
    let mut ops: BTreeMap<&str, BTreeMap<usize, Row>> = BTreeMap::new();
    for entry in &page.entries {
        let row = ops.entry(&entry.job.op).or_default().entry(entry.device).or_default();
        row.entry(&entry.job.scheme).or_default().push(entry);
    }
    let mut schemes = failures_first(page, |entry| &entry.job.scheme);
    schemes.truncate(MAX_COLUMNS);
    let used = |state: &str| page.entries.iter().any(|entry| entry.state() == state);
    html! {
        section #matrix aria-label="Jobs by operation, device and scheme" {
            div .scroll {
                table {
                    thead { tr {
                        td .corner {}
                        @for scheme in &schemes {
                            th scope="col" data-scheme=(inline(scheme)) { span { (inline(scheme)) } }
                        }
                    } }
                    @for op in failures_first(page, |entry| &entry.job.op) {
                        tbody {
                            @for (device, row) in &ops[op] {
                                tr data-op=(inline(op)) data-device=(device) {
                                    (row_heading(op, page.devices[*device]))
                                    @for scheme in &schemes {
                                        td { @if let Some(jobs) = row.get(scheme) { (cell(jobs)) } }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            ul .legend {
                @for (state, words) in LEGEND.into_iter().filter(|(state, _)| used(state)) {
                    li { span class={ "mark " (state) } aria-hidden="true" {} (words) }
                }
                @if ops.values().flat_map(BTreeMap::values).flatten().any(|(_, jobs)| jobs.len() > 1) {
                    li .counted { "A cell of several jobs shows the worst outcome, and how many have it." }
                }
                @if page.entries.iter().any(|entry| entry.disputed) {
                    li { span .mark.disputed aria-hidden="true" {} "devices disagree" }
                }
            }
        }
    }
}

/// The distinct names, by their most urgent outcome and then in order.
fn failures_first<'a>(page: &Page<'a>, name: impl Fn(&Entry<'a>) -> &'a str) -> Vec<&'a str> {
    let mut worst: BTreeMap<&str, Outcome> = BTreeMap::new();
    for entry in &page.entries {
        worst.entry(name(entry)).or_insert(entry.job.outcome);
    }
    let mut names: Vec<_> = worst.keys().copied().collect();
    names.sort_by_key(|name| worst[name]);
    names
}

fn row_heading(op: &str, (backend, device): (&str, &str)) -> Markup {
    html! {
        th scope="row" title=(inline(device)) {
            div {
                b .op { (inline(op)) } " "
                span .device { (inline(backend)) " " small { (inline(&short_name(device))) } }
            }
        }
    }
}

fn cell(entries: &[&Entry]) -> Markup {
    let worst = entries[0];
    let alike = entries.iter().filter(|entry| entry.job.outcome == worst.job.outcome).count();
    let title = format!("{} {}: {}", worst.job.title(), worst.job.scheme, worst.job.headline());
    html! {
        a class={ "mark " (worst.state()) @if worst.disputed { " disputed" } } href=(worst.href())
            title=(inline(&title)) data-count=[(entries.len() > 1).then_some(alike)] {}
    }
}
