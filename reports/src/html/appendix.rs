//! The tables under the lists of jobs: what was checked, what was not, and on what.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::{Entry, Page, table};
use crate::record::LeftOut;
use crate::text::{clean, counted, grouped, inline, percent};
use crate::{Coverage, Device, Model, RunRecord};

/// A longer list of jobs starts folded.
const UNFOLDED: usize = 3;

pub(super) struct Section {
    pub id: &'static str,
    pub title: &'static str,
    pub body: Markup,
}

/// The sections that have something to say.
pub(super) fn sections(page: &Page) -> Vec<Section> {
    let sections = [
        ("tensors", "Tensors", page.run.model.as_ref().map(tensors)),
        ("not-run", "Not run", not_run(page)),
        ("reach", "Reach", reach(page)),
        ("arithmetic", "Arithmetic", arithmetic(page.run)),
        ("deviations", "Deviations", deviations(page)),
        ("devices", "Devices", devices(&page.run.devices)),
        ("coverage", "Coverage", coverage(page)),
        ("run", "Run", Some(run(page.run))),
    ];
    let present = |(id, title, body): (_, _, Option<_>)| Some(Section { id, title, body: body? });
    sections.into_iter().filter_map(present).collect()
}

fn share(part: u64, whole: u64) -> Markup {
    let width = (100.0 * part as f64 / whole.max(1) as f64).min(100.0);
    html! {
        span .share { span .bar { span style=(format!("width:{width:.1}%")) {} } (percent(part, whole)) }
    }
}

fn tensors(model: &Model) -> Markup {
    let rows = html! {
        @for tensor in &model.tensors {
            tr {
                td { code { (inline(&tensor.name)) } }
                td { (inline(&tensor.scheme)) }
                td .nowrap { (tensor.dims.iter().map(u64::to_string).collect::<Vec<_>>().join(" × ")) }
                td .number { (grouped(tensor.scales)) }
                td { @if tensor.scales > 0 { (share(tensor.subnormal, tensor.scales)) } }
                td .number {
                    @if tensor.non_finite > 0 { span .tag { (grouped(tensor.non_finite)) } } @else { "0" }
                }
                td { @if tensor.covered { "yes" } @else { span .tag { "no kernel" } } }
            }
        }
    };
    let uncovered = model.tensors.iter().filter(|tensor| !tensor.covered).count();
    html! {
        p .lead {
            code { (inline(&model.path)) } ": " (counted(model.tensors.len(), "tensor")) ", "
            (uncovered) " of them with no kernel. A kernel that flushes subnormal scales loses every "
            "weight under one."
        }
        div .tall tabindex="0" {
            (table(
                &["Tensor", "Scheme", "Shape", "#Scales", "Subnormal", "#NaN or infinite", "Covered"],
                rows,
            ))
        }
    }
}

/// Every one of them, so that the browser's own search finds any.
fn job_list(jobs: Vec<Markup>) -> Markup {
    let list = html! { @for job in &jobs { div { (job) } } };
    html! { @if jobs.len() <= UNFOLDED { (list) } @else { details { summary { "Show all" } (list) } } }
}

fn not_run(page: &Page) -> Option<Markup> {
    let mut reasons: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    for entry in &page.entries {
        entry.job.not_run.iter().for_each(|reason| reasons.entry(reason).or_default().push(entry));
    }
    let notes = &page.run.plain_notes();
    let rows = html! {
        @for (reason, entries) in &reasons {
            tr {
                td .prose { (clean(reason)) }
                td .number { (grouped(entries.len() as u64)) }
                td { (job_list(entries.iter().map(|entry| entry.link()).collect())) }
            }
        }
    };
    let whole_jobs = html! {
        @for LeftOut { reason, jobs } in &page.run.left_out {
            tr {
                td .prose { (clean(reason)) }
                td .number { (grouped(jobs.len() as u64)) }
                td { (job_list(jobs.iter().map(|id| html! { code { (inline(id)) } }).collect())) }
            }
        }
    };
    (!reasons.is_empty() || !notes.is_empty() || !page.run.left_out.is_empty()).then(|| {
        html! {
            @if !notes.is_empty() { ul .notes { @for note in notes { li { (clean(note)) } } } }
            @if !page.run.left_out.is_empty() { (table(&["Why whole jobs were left out", "#Jobs", "Which"], whole_jobs)) }
            @if !reasons.is_empty() { (table(&["Case or check", "#Jobs", "Which"], rows)) }
        }
    })
}

fn arithmetic(run: &RunRecord) -> Option<Markup> {
    let all = run.arithmetics();
    let rows = html! {
        @for (jobs, words, schemes) in &all {
            tr { td .prose { (inline(words)) } td .prose { (inline(schemes)) } td .prose { (inline(jobs)) } }
        }
    };
    (!all.is_empty()).then(
        || html! { (by_columns(run)) (table(&["What is narrowed", "Schemes", "Where"], rows)) },
    )
}

/// For each product of an engine whose arithmetic changes with the count of columns: a row for each group of
/// schemes that agree, and a column for each range of counts.
fn by_columns(run: &RunRecord) -> Markup {
    let mut products = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for job in run.results.iter().filter(|job| !job.arithmetic_by_columns.is_empty()) {
        let groups = products.entry(format!("{} on {}", job.title(), job.place())).or_default();
        groups.entry(&job.arithmetic_by_columns).or_default().push(&job.scheme[..]);
    }
    products.retain(|_, groups| groups.keys().any(|paths| paths.len() > 1));
    html! {
        @for (title, groups) in &products {
            @let starts = Vec::from_iter(BTreeSet::from_iter(groups.keys().flat_map(|paths| paths.iter().map(|(first, _)| *first))));
            @let headings = Vec::from_iter(["Schemes".to_owned()].into_iter().chain(starts.iter().map(|first| format!("From {}", counted(*first, "column")))));
            h3 { (inline(title)) }
            (table(&Vec::from_iter(headings.iter().map(String::as_str)), html! {
                @for (paths, schemes) in groups {
                    tr {
                        td { (inline(&schemes.join(", "))) }
                        @for start in &starts {
                            td { @if let Some((_, words)) = paths.iter().rfind(|(first, _)| first <= start) { (inline(words)) } }
                        }
                    }
                }
            }))
        }
    }
}

fn reach(page: &Page) -> Option<Markup> {
    let reach = page.run.reach();
    let rows = html! {
        @for (phrase, jobs) in &reach {
            @let entries = jobs.iter().filter_map(|job| {
                page.by_id[job.id.as_str()].iter().map(|&index| &page.entries[index]).find(|entry| std::ptr::eq(entry.job, *job))
            });
            tr {
                td .prose { (clean(phrase)) }
                td .number { (grouped(jobs.len() as u64)) }
                td { (job_list(entries.map(Entry::link).collect())) }
            }
        }
    };
    (!reach.is_empty()).then(|| table(&["How far a pass reaches", "#Jobs", "Which"], rows))
}

fn deviations(page: &Page) -> Option<Markup> {
    let mut kinds: BTreeMap<&str, Vec<(&Entry, u64)>> = BTreeMap::new();
    for entry in &page.entries {
        let counts = entry.job.deviations.iter().map(|(name, &count)| (name.as_str(), count));
        for (name, count) in
            counts.chain([("ordinary", entry.job.ordinary), ("unjudged", entry.job.unjudged)])
        {
            if count > 0 {
                kinds.entry(name).or_default().push((entry, count));
            }
        }
    }
    let rows = html! {
        @for (name, jobs) in &kinds {
            @let places: BTreeSet<_> = jobs.iter().map(|(entry, _)| entry.job.place()).collect();
            tr {
                td .nowrap { code { (inline(name)) } }
                td .prose { (meaning(name)) }
                td .number { (grouped(jobs.iter().map(|&(_, n)| u128::from(n)).sum::<u128>())) }
                td .number { (grouped(jobs.len() as u64)) }
                td { @for place in &places { div { (inline(place)) } } }
            }
        }
    };
    (!kinds.is_empty()).then(|| table(&["Name", "The result is", "#Elements", "#Jobs", "On"], rows))
}

fn meaning(deviation: &str) -> &'static str {
    match deviation {
        "zero-sign" => "the other zero",
        "f32-flush" => "what flushing a subnormal f32 scale or result gives",
        "rounding" => "rounded another way, where no single f32 is exact",
        "output-rounding" => "an f16 or bf16 neighbour that is not the nearest even one",
        "output-flush" => "zero for a subnormal f16 or bf16",
        "f16-flush" => "what reading a subnormal f16 scale as zero gives",
        "cut-sums" => "what cutting the sum of each 32 products to a whole number gives",
        "tie" => "the other code, for a number on the boundary between two",
        "scale-choice" => "a block with the other of two scales that suit its numbers equally well",
        "input-sum" => "the sum of a block's inputs, and not of its codes",
        "zero-block" => {
            "other codes or another scale, in a block whose elements are zero either way"
        }
        "ordinary" => {
            "no deviation: within the worst-case rounding error, on inputs that are not exact"
        }
        "unjudged" => "left undefined by the APIs, as under a NaN or infinite scale",
        _ => "",
    }
}

fn devices(devices: &[Device]) -> Option<Markup> {
    let card = |device: &Device| {
        html! {
            div .card {
                h3 { (inline(&device.backend)) " " small { (device.kind.name()) } }
                p { (inline(&device.name)) }
                dl .facts {
                    @for (name, value) in device.facts() {
                        @if let Some(value) = value.filter(|value| !value.is_empty()) {
                            dt { (name) } dd { (inline(&value)) }
                        }
                    }
                }
            }
        }
    };
    (!devices.is_empty())
        .then(|| html! { div .cards { @for device in devices { (card(device)) } } })
}

fn coverage(page: &Page) -> Option<Markup> {
    let mut schemes: BTreeMap<&str, Vec<(&Entry, &Coverage)>> = BTreeMap::new();
    for entry in &page.entries {
        if let Some(coverage) = entry.job.coverage.as_ref().filter(|coverage| coverage.total > 0) {
            schemes.entry(&entry.job.scheme).or_default().push((entry, coverage));
        }
    }
    let ratio = |coverage: &Coverage| coverage.seen as f64 / coverage.total as f64;
    for jobs in schemes.values_mut() {
        jobs.sort_by(|(_, a), (_, b)| ratio(a).total_cmp(&ratio(b)).then(a.total.cmp(&b.total)));
    }
    let rows = html! {
        @for (scheme, jobs) in &schemes {
            @let ((lowest_job, lowest), (_, best)) = (jobs[0], jobs[jobs.len() - 1]);
            tr {
                td { code { (inline(scheme)) } }
                td { (share(best.seen, best.total)) }
                td .families {
                    @for family in &best.families {
                        span {
                            (inline(&family.family)) " "
                            small {
                                @if family.seen < family.total { (grouped(family.seen)) " of " }
                                (grouped(family.total))
                            }
                        } " "
                    }
                }
                td { a href=(lowest_job.href()) { (share(lowest.seen, lowest.total)) } }
            }
        }
    };
    (!schemes.is_empty()).then(|| {
        html! {
            p .lead {
                "The share of the values that a scheme can store which reached a judged output. A "
                "value counts only where changing it would change that output."
            }
            (table(&["Scheme", "Best job", "Its values", "Lowest job"], rows))
        }
    })
}

fn run(run: &RunRecord) -> Markup {
    html! {
        dl .facts {
            @if run.parts.is_empty() {
                dt { "seed" } dd { code { (run.seed) } }
                dt { "profile" } dd { (inline(&run.profile)) @if run.strict { ", strict" } }
            }
            @for (number, part) in (1..).zip(&run.parts) {
                dt { "part " (number) }
                dd { (inline(&format!("{}: {} on {}", part.inputs, counted(part.jobs, "job"), part.devices))) }
            }
            dt { "time" } dd { (format!("{:.1} s", run.seconds)) }
            dt { "exit code" } dd { (run.exit().code()) }
            dt { "made by" } dd { "qconform " (inline(&run.version)) ", generator " (run.generator) }
        }
    }
}
