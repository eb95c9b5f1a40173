//! The HTML report: one file that needs no network.
//!
//! All text and all links work without scripts, which some CI viewers block. The script adds the
//! filters and the keys, and draws a failure's pictures when its page is first opened.

mod appendix;
mod job;
mod matrix;
mod overview;
mod pictures;

use std::collections::{BTreeMap, BTreeSet};

use maud::{DOCTYPE, Markup, PreEscaped};

use crate::text::inline;
use crate::{JobRecord, Outcome, RunRecord, Verdict};

const STYLES: [&str; 3] = [
    include_str!("../assets/base.css"),
    include_str!("../assets/overview.css"),
    include_str!("../assets/job.css"),
];

/// Each module comes after those that it imports.
const MODULES: [&str; 9] = [
    include_str!("../assets/dom.js"),
    include_str!("../assets/numbers.js"),
    include_str!("../assets/filters.js"),
    include_str!("../assets/selection.js"),
    include_str!("../assets/block.js"),
    include_str!("../assets/wiring.js"),
    include_str!("../assets/outputs.js"),
    include_str!("../assets/pictures.js"),
    include_str!("../assets/main.js"),
];

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The run as one web page.
pub fn html(run: &RunRecord) -> String {
    let page = Page::new(run);
    // A file opened from disk cannot import, so the modules become one.
    let lines = MODULES.iter().flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    let markup = maud::html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { "qconform: " (run.exit().words().to_lowercase()) ", " (run.tally()) }
                style { (PreEscaped(STYLES.concat())) }
            }
            body {
                (overview::page(&page))
                div #pages { @for entry in &page.entries { (job::page(&page, entry)) } }
                script #pictures type="application/json" { (PreEscaped(pictures::json(&page))) }
                script type="module" { (PreEscaped(script)) }
            }
        }
    };
    markup.into_string()
}

/// A run, with its jobs in the order of the page.
struct Page<'a> {
    run: &'a RunRecord,
    /// Most urgent first.
    entries: Vec<Entry<'a>>,
    /// Backend and name of each device, in the order first met.
    devices: Vec<(&'a str, &'a str)>,
    /// The entries of each job id, one for each device.
    by_id: BTreeMap<&'a str, Vec<usize>>,
}

/// One job on the page.
struct Entry<'a> {
    job: &'a JobRecord,
    /// The fragment of its link. It depends on the job alone, so it is the same in the next report.
    anchor: String,
    /// An index into [`Page::devices`].
    device: usize,
    /// Whether it passes on one device and fails on another.
    disputed: bool,
}

impl<'a> Page<'a> {
    fn new(run: &'a RunRecord) -> Self {
        let disputed: BTreeSet<_> =
            run.disagreements().into_iter().flatten().map(|j| (&j.id, j.device_key())).collect();
        let mut devices = Vec::new();
        let mut indices = BTreeMap::new();
        let mut anchors = BTreeMap::new();
        let mut entries = Vec::new();
        for job in &run.results {
            let device = *indices.entry(job.device_key()).or_insert_with(|| {
                devices.push(job.device_key());
                devices.len() - 1
            });
            let slug = format!("job-{}", slug(&format!("{} {}", job.id, job.place())));
            let anchor = match anchors.entry(slug.clone()).and_modify(|n| *n += 1).or_insert(1) {
                1 => slug,
                count => format!("{slug}~{count}"),
            };
            let disputed = disputed.contains(&(&job.id, job.device_key()));
            entries.push(Entry { job, anchor, device, disputed });
        }
        entries.sort_by_key(|entry| (entry.job.outcome, entry.job.verdict == Verdict::Exact));
        let mut by_id: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, entry) in entries.iter().enumerate() {
            by_id.entry(entry.job.id.as_str()).or_default().push(index);
        }
        Self { run, entries, devices, by_id }
    }
}

impl Entry<'_> {
    fn href(&self) -> String {
        format!("#{}", self.anchor)
    }

    /// The class that gives a mark its sign and colour.
    fn state(&self) -> &'static str {
        match (self.job.outcome, self.job.verdict) {
            (Outcome::Pass, verdict) => verdict.name(),
            (outcome, _) => outcome.name(),
        }
    }

    fn mark(&self) -> Markup {
        let state = self.state();
        maud::html! { span class={ "mark " (state) } role="img" aria-label=(state) {} }
    }

    /// A link that names kernel, scheme and device.
    fn link(&self) -> Markup {
        let text = format!("{} {} on {}", self.job.title(), self.job.scheme, self.job.place());
        maud::html! { a href=(self.href()) { (inline(&text)) } }
    }
}

fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// A table that scrolls sideways on a narrow screen. A heading that starts with `#` is of numbers.
fn table(headings: &[&str], rows: Markup) -> Markup {
    maud::html! {
        div .scroll {
            table {
                thead { tr {
                    @for heading in headings {
                        th .number[heading.starts_with('#')] { (heading.trim_start_matches('#')) }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}
