//! The first screen: the verdict, the filters, the matrix and the lists of jobs.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{Entry, Page, appendix, matrix};
use crate::describe::place;
use crate::text::{clean, counted, grouped, head, inline};
use crate::{Exit, Outcome, RunRecord};

pub(super) fn page(page: &Page) -> Markup {
    let sections = appendix::sections(page);
    let (notable, passed) =
        page.entries.split_at(page.entries.partition_point(|e| e.job.outcome != Outcome::Pass));
    html! {
        header #top {
            a .brand href="#overview" { "qconform" }
            nav aria-label="Sections" {
                @if !page.entries.is_empty() { a href="#jobs" { "Jobs" } }
                @for section in &sections { a href={ "#" (section.id) } { (section.title) } }
            }
            button #theme .scripted type="button" { "Light / dark" }
        }
        main #overview {
            p #no-such-job .empty hidden role="alert" { "This report has no such job. The link may be that of another run." }
            (verdict(page.run))
            @if !page.entries.is_empty() {
                (filters(page))
                (matrix::section(page))
                section #jobs {
                    p #no-match .empty hidden { "No job matches these filters." }
                    (list("notable", "Did not pass", notable, true))
                    (list("passed", "Passed", passed, notable.is_empty() && passed.len() <= 40))
                }
            }
            @for section in &sections {
                section #(section.id) { h2 { (section.title) } (section.body) }
            }
        }
    }
}

fn verdict(run: &RunRecord) -> Markup {
    let state = match run.exit() {
        Exit::Passed => "exact",
        Exit::Failed => "fail",
        Exit::NotJudged => "not-judged",
    };
    let warnings = run.warnings().into_iter().map(|warning| format!("Warning: {warning}"));
    let problems: Vec<_> = run.problems().into_iter().chain(warnings).collect();
    html! {
        section #verdict class=(state) {
            span class={ "mark " (state) } aria-hidden="true" {}
            div {
                h1 { (run.exit().words()) " " span { (run.tally()) } }
                p { (inline(&run.scope())) ", " (counted(run.devices.len(), "device")) }
            }
            @if !problems.is_empty() {
                ul .problems { @for problem in &problems { li { (clean(problem)) } } }
            }
        }
    }
}

fn filters(page: &Page) -> Markup {
    let names = |name: fn(&Entry) -> String| page.entries.iter().map(name).collect::<BTreeSet<_>>();
    let select = |name: &str, all: &str, options: Vec<(String, String)>| {
        html! {
            select name=(name) aria-label=(all) {
                option value="" { (all) }
                @for (value, text) in options { option value=(value) { (text) } }
            }
        }
    };
    let plain = |names: BTreeSet<String>| names.into_iter().map(|n| (n.clone(), n)).collect();
    let devices = page.devices.iter().enumerate();
    let devices =
        devices.map(|(i, (backend, name))| (i.to_string(), inline(&place(backend, name))));
    let counts =
        Outcome::ALL.map(|outcome| (outcome.name(), outcome.words(), page.run.count(outcome)));
    let disputed = page.entries.iter().filter(|entry| entry.disputed).count();
    let outcomes = counts.into_iter().chain([("disputed", "devices disagree", disputed)]);
    let outcomes = outcomes.filter(|&(.., count)| count > 0).map(|(name, words, count)| {
        (name.to_owned(), format!("{words} ({})", grouped(count as u64)))
    });
    html! {
        form #filters .scripted role="search" autocomplete="off" {
            input name="text" type="search" aria-label="Search jobs"
                placeholder="Search ids, paths, verdicts and causes  ( / )";
            (select("outcome", "All outcomes", outcomes.collect()))
            (select("op", "All operations", plain(names(|entry| inline(&entry.job.op)))))
            (select("scheme", "All schemes", plain(names(|entry| inline(&entry.job.scheme)))))
            (select("device", "All devices", devices.collect()))
            button type="reset" { "Clear" }
        }
    }
}

fn list(id: &str, title: &str, entries: &[Entry], open: bool) -> Markup {
    html! {
        @if !entries.is_empty() {
            details #(id) open[open] {
                summary { h2 { (title) } output .count { (grouped(entries.len() as u64)) } }
                ol .jobs { @for entry in entries { (row(entry)) } }
            }
        }
    }
}

fn row(entry: &Entry) -> Markup {
    let job = entry.job;
    // What the search finds beside the row's own text.
    let mut words = vec![
        &job.id[..],
        job.path.as_deref().unwrap_or_default(),
        job.verdict.name(),
        job.outcome.name(),
    ];
    words.extend(job.deviations.keys().map(String::as_str));
    let gist = job.gist().filter(|_| job.verdict.fails());
    html! {
        li data-outcome=(job.outcome) data-op=(inline(&job.op)) data-scheme=(inline(&job.scheme))
            data-words=(inline(&words.join(" "))) data-device=(entry.device) data-disputed[entry.disputed]
        {
            (entry.mark())
            a href=(entry.href()) { (inline(&job.title())) " " b { (inline(&job.scheme)) } }
            span .place { (inline(&job.place())) }
            span .result {
                (inline(&job.headline()))
                @if entry.disputed { " " span .tag { "devices disagree" } }
            }
            @if let Some(gist) = gist { p { (clean(&head(&gist, 2, 600))) } }
        }
    }
}
