//! `qconform report`: joins the results of several devices or shards into one report.

mod replays;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use qconform_reports::Exit;
use qconform_reports::internal::RunRecord;

use self::replays::Replays;
use crate::error::{Error, Result};
use crate::runner::{Out, Paths};

const RESULTS: &str = "results.json";
/// How far below a named folder results are looked for. CI puts each artifact in a folder.
const SEARCH_DEPTH: usize = 3;

/// Join the results of several devices or shards into one report
#[derive(clap::Args)]
pub(super) struct Args {
    /// results.json files, --out folders, or folders of those
    #[arg(value_name = "RESULTS", required = true)]
    results: Vec<PathBuf>,
    /// The folder for index.html, results.json and replay folders
    #[arg(long, value_name = "DIR", default_value = "qconform.out")]
    out: PathBuf,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write a Markdown summary
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let paths = Paths {
            out: &self.out,
            junit: self.junit.as_deref(),
            summary: self.summary.as_deref(),
        };
        let failed = |error: &Error| super::report_failed_start(paths, self.results.clone(), error);
        let run = self.join(paths).inspect_err(failed)?;
        super::run::print_results(&run, &self.out, super::progress::Detail::default(), None)?;
        Ok(run.exit())
    }

    /// Joins the runs, and writes the report.
    fn join(&self, paths: Paths<'_>) -> Result<RunRecord> {
        let own_results = self.out.join(RESULTS).canonicalize().ok();
        let mut replays = Replays::default();
        let mut runs = Vec::new();
        let mut seen = BTreeSet::new();
        for file in self.files(own_results.as_deref())? {
            let mut run = RunRecord::read(&file)?;
            // A pipe, such as `<(zcat results.json.gz)`, has no other name.
            let real = file.canonicalize().unwrap_or_else(|_| file.clone());
            if run.shard.is_some() && own_results.as_ref() == Some(&real) {
                let file = file.display();
                return Err(Error::new(format!(
                    "the report would replace the shard {file}; choose another --out"
                )));
            }
            if seen.insert(real.clone()) {
                replays.find(&mut run, &real)?;
                runs.push(run);
            }
        }
        let mut run = RunRecord::join(runs).map_err(Error::new)?;

        // The last report in --out may be among the inputs, since the new one holds all that it did.
        let files =
            paths.claim(seen.into_iter().filter(|file| Some(file) != own_results.as_ref()))?;
        let mut waiting = || super::remark("waiting for another run to finish with --out");
        let mut out = Out::take(&self.out, &mut waiting)?;
        replays.carry(&mut run, &mut out)?;
        files.write_for_ci(&run, true)?;
        files.write_page(&run)?;
        files.write_results(&run)?;
        Ok(run)
    }

    /// The files that the arguments name. A search leaves out the last report in `--out`.
    fn files(&self, own_results: Option<&Path>) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.results {
            let mut found =
                if path.is_dir() { search(path, SEARCH_DEPTH)? } else { vec![path.clone()] };
            if path.is_dir() && found != [path.join(RESULTS)] {
                found.retain(|file| file.canonicalize().ok().as_deref() != own_results);
            }
            if found.is_empty() {
                return Err(Error::new(format!("there is no {RESULTS} in {}", path.display())));
            }
            files.extend(found);
        }
        Ok(files)
    }
}

fn search(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).map_err(Error::io("read", folder))? {
        let entry = entry.map_err(Error::io("read", folder))?;
        if entry.file_name() == RESULTS {
            found.push(entry.path());
        } else if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(search(&entry.path(), depth - 1)?);
        }
    }
    found.sort();
    Ok(found)
}
