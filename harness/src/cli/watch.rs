//! `qconform run --watch`: runs the jobs that a save has changed, and keeps the others' results.
//!
//! Files are polled. That works on every file system, and with editors that save by renaming.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use qconform_reports::Exit;
use qconform_reports::internal::RunRecord;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::progress::Detail;
use super::run::{print_results, report_failed_start, run_aloud};
use super::{complain, remark};
use crate::error::{Error, Result};
use crate::runner::{JobList, Options, Selection, files_of};
use crate::worker;

const POLL: Duration = Duration::from_millis(100);

/// The length and time of each watched file or folder; `None` while it is missing.
type Stamps = BTreeMap<PathBuf, Option<(u64, SystemTime)>>;

/// A digest of all that each job is made of, by its id.
type Digests = BTreeMap<String, u64>;

/// Goes on until Ctrl-C, and then gives the exit code of the last round.
pub(super) fn watch(selection: &Selection, options: &Options, detail: Detail) -> Result<Exit> {
    if selection.paths.is_empty() && selection.decoders.is_empty() {
        let error = Error::new("--watch needs a PATH: the built-in kernels do not change");
        report_failed_start(selection, None, options, &error);
        return Err(error);
    }
    let mut stamps = Stamps::new();
    let mut last: Option<(Digests, RunRecord)> = None;
    let mut complaint = None;
    while !worker::is_interrupted() {
        let job_list = JobList::new(selection);
        // A file is stamped before it is read, so that no save goes unseen.
        let watched = stamps.len();
        for file in files(selection, job_list.as_ref()) {
            stamps.entry(file).or_insert_with_key(|file| stamp(file));
        }
        if stamps.len() > watched {
            continue;
        }
        let (job_list, ended) = match job_list {
            Ok(job_list) => {
                let ended = round(&job_list, options, detail, &mut last, complaint.is_some());
                (Some(job_list), ended)
            }
            Err(error) => (None, Err(error)),
        };
        match ended {
            Ok(()) => complaint = None,
            Err(error) if complaint == Some(error.to_string()) => {}
            Err(error) => {
                report_failed_start(selection, job_list.as_ref(), options, &error);
                complain(&error);
                remark(WAITING);
                complaint = Some(error.to_string());
            }
        }
        wait_for_save(&mut stamps);
    }
    Ok(last.filter(|_| complaint.is_none()).map_or(Exit::NotJudged, |(_, run)| run.exit()))
}

const WAITING: &str = "watching for changes; Ctrl-C ends";

/// Runs what differs from the last round. `must_show` prints the results even if nothing does.
fn round(
    job_list: &JobList,
    options: &Options,
    detail: Detail,
    last: &mut Option<(Digests, RunRecord)>,
    must_show: bool,
) -> Result<()> {
    let now = digests(job_list);
    if !must_show && last.as_ref().is_some_and(|(before, _)| *before == now) {
        return Ok(());
    }
    // An error can concern a whole manifest, and is found again only if all its jobs run.
    let kept = last.take().filter(|(_, run)| run.errors.is_empty()).map(|(before, mut run)| {
        run.results.retain(|result| before.get(&result.id) == now.get(&result.id));
        run.results
    });
    let run = run_aloud(job_list, options, detail, kept.unwrap_or_default())?;
    print_results(&run, &options.out, detail, None)?;
    *last = Some((now, run));
    remark(WAITING);
    Ok(())
}

fn digests(job_list: &JobList) -> Digests {
    let mut contents = BTreeMap::new();
    let mut digests = Digests::new();
    for job in &job_list.jobs {
        let mut digest = Xxh3::new();
        digest.update(format!("{job:?}").as_bytes());
        let manifest = job.place.as_ref().map(|place| &place.file);
        for file in files_of(job).into_iter().filter(|file| Some(file) != manifest) {
            let content = contents
                .entry(file)
                .or_insert_with_key(|file| xxh3_64(&fs::read(file).unwrap_or_default()));
            digest.update(&content.to_le_bytes());
        }
        digests.insert(job.id.clone(), digest.digest());
    }
    digests
}

/// Each file is watched with its folder, whose time moves when a missing include or a new manifest
/// appears.
fn files(selection: &Selection, job_list: Result<&JobList, &Error>) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        selection.paths.iter().chain(&selection.include).cloned().collect();
    match job_list {
        Ok(job_list) => files.extend(job_list.jobs.iter().flat_map(files_of)),
        Err(error) => files.extend(error.file().map(Path::to_owned)),
    }
    let folders: Vec<PathBuf> =
        files.iter().filter_map(|file| Some(Path::new(".").join(file.parent()?))).collect();
    [files, folders].concat()
}

fn stamp(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(file).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Returns when something has changed and then stayed still, since a save can take several writes.
fn wait_for_save(stamps: &mut Stamps) {
    let mut saved = false;
    while !worker::is_interrupted() {
        thread::sleep(POLL);
        let now: Stamps = stamps.keys().map(|file| (file.clone(), stamp(file))).collect();
        // A folder can be busy for ever with files that are not ours.
        let moved = |file: &&PathBuf| now[*file] != stamps[*file];
        if saved && now.keys().filter(moved).all(|file| file.is_dir()) {
            *stamps = now;
            return;
        }
        saved |= now != *stamps;
        *stamps = now;
    }
}
