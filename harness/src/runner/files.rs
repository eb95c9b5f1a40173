//! The files that show a run: the page and `results.json` in `--out`, `--junit` and `--summary`.

use std::path::{Path, PathBuf};

use qconform_reports::internal::{RunRecord, html, junit, markdown};

use crate::error::{Error, Result};
use crate::output::{Content, Guard, Output};

type View = fn(&RunRecord) -> String;

/// Where the flags of `run` or `report` put them.
#[derive(Clone, Copy)]
pub(crate) struct Paths<'a> {
    pub out: &'a Path,
    pub junit: Option<&'a Path>,
    pub summary: Option<&'a Path>,
}

/// The files, all of which may be written.
pub(crate) struct Files {
    page: Output,
    results: Output,
    for_ci: Vec<(Output, View)>,
}

impl Paths<'_> {
    pub fn claim(self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<Files> {
        let mut guard = Guard::new(inputs);
        let [page, results] = self.claim_folder(&mut guard);
        Ok(Files {
            page: page?,
            results: results?,
            for_ci: self.claim_for_ci(&mut guard).into_iter().collect::<Result<_>>()?,
        })
    }

    /// Makes `--junit` and `--summary` say why there is no result, so that no earlier pass stands.
    pub fn report_failed_start(
        self,
        inputs: impl IntoIterator<Item = PathBuf>,
        error: &Error,
    ) -> Result<()> {
        let run =
            RunRecord { complete: true, errors: vec![error.to_string()], ..RunRecord::default() };
        let mut guard = Guard::new(inputs);
        // The folder is left as it is. This only keeps the other two files out of its way.
        let _ = self.claim_folder(&mut guard);
        // A path that is refused holds no pass of ours.
        let for_ci: Vec<_> = self.claim_for_ci(&mut guard).into_iter().flatten().collect();
        write_each(&for_ci, &run)
    }

    fn claim_folder(self, guard: &mut Guard) -> [Result<Output>; 2] {
        [("index.html", Content::Page), ("results.json", Content::Results)]
            .map(|(name, content)| guard.claim(&self.out.join(name), content))
    }

    fn claim_for_ci(self, guard: &mut Guard) -> Vec<Result<(Output, View)>> {
        let views = [
            (self.junit, Content::Junit, junit as View),
            (self.summary, Content::Summary, markdown),
        ];
        let claim = |(path, content, view): (Option<&Path>, _, _)| {
            Some(guard.claim(path?, content).map(|output| (output, view)))
        };
        views.into_iter().filter_map(claim).collect()
    }
}

impl Files {
    pub fn write_page(&self, run: &RunRecord) -> Result<()> {
        self.page.write(html(run).as_bytes())
    }

    pub fn write_results(&self, run: &RunRecord) -> Result<()> {
        self.results.write(&run.json().map_err(Error::new)?)
    }

    /// Writes `--junit` and `--summary`. A stream such as `/dev/stdout` takes only one version, so
    /// it is left out unless `with_streams`.
    pub fn write_for_ci(&self, run: &RunRecord, with_streams: bool) -> Result<()> {
        write_each(
            self.for_ci.iter().filter(|(output, _)| with_streams || !output.is_stream()),
            run,
        )
    }
}

/// Tries them all, and returns the first error. An old file that cannot be replaced is removed,
/// which a full disk still allows.
fn write_each<'a>(
    views: impl IntoIterator<Item = &'a (Output, View)>,
    run: &RunRecord,
) -> Result<()> {
    let mut written = Ok(());
    for (output, view) in views {
        let result = output.write(view(run).as_bytes());
        if result.is_err() {
            // The failed write is the error that the user needs to hear of.
            let _ = output.remove();
        }
        written = written.and(result);
    }
    written
}
