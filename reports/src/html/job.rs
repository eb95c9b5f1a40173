//! One job's own page, shown while its link is the address.

use std::path::Path;

use maud::{Markup, html};

use super::{Entry, Page, table};
use crate::describe::largest_sizes;
use crate::extents::ShapeCounts;
use crate::text::{clean, counted, grouped, head, inline, percent};
use crate::{JobRecord, Mismatch, Outcome};

const LOG_LINES: usize = 200;
const LOG_BYTES: usize = 8000;

pub(super) fn page(page: &Page, entry: &Entry) -> Markup {
    let job = entry.job;
    let findings = job.findings();
    // The table below says the same of the first mismatch, and more.
    let findings: Vec<_> = findings.iter().filter(|finding| finding.label != "first").collect();
    html! {
        article #(entry.anchor) class=(entry.state()) {
            header {
                (entry.mark())
                div {
                    h1 { (inline(&job.title())) " " b { (inline(&job.scheme)) } }
                    p { strong { (inline(&job.headline())) } " on " (inline(&job.place())) }
                }
            }
            @if !findings.is_empty() || job.replay.is_some() {
                dl .findings {
                    @for finding in findings {
                        dt { (finding.label) }
                        dd .cause[finding.label == "cause"] { (clean(&finding.text)) }
                    }
                    @if let Some(command) = job.replay_command(Path::new(""), None) {
                        dt { "replay" }
                        dd { code .command { (inline(&command)) } small { " in this report's folder" } }
                    }
                }
            }
            @if job.triage.is_some() { div .pictures {} }
            (shapes(job))
            @if !job.first.is_empty() {
                h2 { "The first " (grouped(job.first.len() as u64)) " of " (grouped(job.mismatches)) " mismatches" }
                (mismatches(job))
            }
            @if !job.log.trim().is_empty() {
                h2 { "Log" }
                pre .log tabindex="0" { (head(&clean(&job.log), LOG_LINES, LOG_BYTES)) }
            }
            (other_devices(page, entry))
            h2 { "Job" }
            (facts(job))
        }
    }
}

fn shapes(job: &JobRecord) -> Markup {
    html! {
        @if !job.shapes.is_empty() {
            h2 { "Which shapes pass" }
            p .lead { "Each count that the job's shapes had: ✓ all with it passed, ✕ all failed, ◐ some did." }
            dl .shapes {
                @for ShapeCounts { name, counts } in &job.shapes {
                    dt { (inline(name)) }
                    dd {
                        @for &[count, passed, failed] in counts {
                            @let state = if failed == 0 { "passes" } else if passed == 0 { "fails" } else { "mixed" };
                            span class=(state) title={ (passed) " passed, " (failed) " failed" } { (grouped(count)) }
                        }
                    }
                }
            }
        }
    }
}

fn mismatches(job: &JobRecord) -> Markup {
    let (first, unit) = (&job.first, job.unit());
    let value = |mismatch: &Mismatch, number: &str, bits: u32| {
        html! { td .number { (inline(number)) " " small { (mismatch.hex(bits, unit)) } } }
    };
    let rows = html! {
        @for mismatch in first {
            tr {
                td { (job.side(mismatch)) (inline(&mismatch.position(unit))) }
                (value(mismatch, &mismatch.expected_value, mismatch.expected))
                (value(mismatch, &mismatch.actual_value, mismatch.actual))
                td { code { (inline(&mismatch.formula)) } }
                td { (inline(&mismatch.case)) }
            }
        }
    };
    html! { div .mismatches { (table(&["Where", "#Expected", "#Actual", "Formula", "Case"], rows)) } }
}

fn other_devices(page: &Page, entry: &Entry) -> Markup {
    let all = page.by_id[entry.job.id.as_str()].iter().map(|&index| &page.entries[index]);
    let others: Vec<_> = all.filter(|e| e.anchor != entry.anchor).collect();
    html! {
        @if !others.is_empty() {
            h2 { "On other devices" }
            ul .others {
                @for other in others {
                    li {
                        (other.mark())
                        a href=(other.href()) { (inline(&other.job.place())) }
                        (inline(&other.job.headline()))
                    }
                }
            }
        }
    }
}

fn facts(job: &JobRecord) -> Markup {
    let coverage = job.coverage.as_ref().map(|coverage| {
        let short = coverage.families.iter().filter(|family| family.seen < family.total);
        let short =
            short.map(|f| format!("; {} {} of {}", f.family, grouped(f.seen), grouped(f.total)));
        percent(coverage.seen, coverage.total) + &short.collect::<String>()
    });
    let failed = job.outcome != Outcome::Pass;
    let facts = [
        ("id", Some(job.id.clone())),
        ("verdict", Some(job.verdict.to_string())),
        ("file", job.path.clone().filter(|_| failed)),
        ("device", Some(job.device.clone()).filter(|_| failed)),
        ("inputs", job.inputs.clone()),
        ("coverage", coverage),
        ("deviations", Some(job.deviation_list()).filter(|list| !list.is_empty())),
        ("within the rounding bound", (job.ordinary > 0).then(|| counted(job.ordinary, "element"))),
        ("unjudged", (job.unjudged > 0).then(|| counted(job.unjudged, "element"))),
        ("squared error", job.squared_error.filter(|_| failed).map(|error| format!("{error:.3e}"))),
        ("digest", job.digest.clone()),
        ("full digest", job.full_digest.clone()),
        ("time", Some(format!("{:.2} s", job.seconds))),
    ];
    html! {
        dl .facts {
            @for (name, value) in facts {
                @if let Some(value) = value { dt { (name) } dd { (inline(&value)) } }
            }
            @if let Some(reach) = job.reach.as_ref().filter(|_| job.verdict.passes()) {
                @let sizes = largest_sizes([reach].into_iter());
                dt { "reach" }
                dd { (clean(&sizes.into_iter().chain(reach.left_out.clone()).collect::<Vec<_>>().join("\n"))) }
            }
            @if !job.not_run.is_empty() {
                dt { "not run" }
                dd { (clean(&job.not_run.join("\n"))) }
            }
        }
    }
}
