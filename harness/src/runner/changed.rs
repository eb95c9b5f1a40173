//! `--changed REV`: the jobs whose files differ from a git revision. In doubt, a job runs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use qconform_reports::internal::WARNING;

use super::builtin::BuiltIn;
use super::git::{self, Changes, State};
use super::job_list::files_of;
use crate::error::{Error, Result, some_of};
use crate::job::Job;
use crate::manifest::folder;
use crate::source::Language;

/// What differs from a revision.
pub(super) struct Changed<'a> {
    revision: &'a str,
    changes: Changes,
    built_in: Option<&'a BuiltIn>,
    /// Why no job can be left out, if that is so.
    doubt: Option<String>,
}

impl<'a> Changed<'a> {
    pub fn since(
        revision: &'a str,
        paths: &[PathBuf],
        built_in: Option<&'a BuiltIn>,
    ) -> Result<Self> {
        let first = paths.first().map_or(Path::new("."), PathBuf::as_path);
        let first = first.canonicalize().map_err(Error::io("read", first))?;
        let inner =
            git::root_of(first.ancestors().find(|folder| folder.is_dir()).unwrap_or(&first))?;
        let outer = repository_to_compare(&inner)?;
        let (changes, mut doubt) = match git::commit(&outer, revision) {
            Ok(commit) => (Changes::since(outer, commit)?, None),
            // A shallow clone may lack a `main` that its submodule has, and which says nothing of it.
            Err(error) => {
                let commit = git::commit(&inner, revision).map_err(|_| error)?;
                let doubt = format!(
                    "only the inner repository {} has {revision}; start there to compare",
                    inner.display()
                );
                (Changes::since(inner, commit)?, Some(doubt))
            }
        };

        let is_ours = changes.tracked.contains(Path::new("kernels/Cargo.toml"))
            && fs::read_to_string(changes.root.join("kernels/Cargo.toml"))
                .is_ok_and(|text| text.contains("name = \"qconform-kernels\""));
        if built_in.is_some() && !is_ours {
            return Err(Error::new(
                "--changed needs a PATH: the built-in kernels are not in this repository",
            ));
        }
        if is_ours
            && let Some(file) = changes.differing.iter().chain(&changes.new).find(|f| is_rust(f))
        {
            doubt = Some(format!("{} differs from {revision}", file.display()));
        }
        Ok(Self { revision, changes, built_in, doubt })
    }

    /// Warns of the changes that none of the `defined` jobs can answer for.
    pub fn warnings(&self, defined: &[Job]) -> Vec<String> {
        let Self { revision, changes, .. } = self;
        let covered = defined.iter().flat_map(|job| self.files_of(job));
        let covered: BTreeSet<_> = covered.filter_map(|file| file.canonicalize().ok()).collect();
        let (mut lost, mut uncovered) = (Vec::new(), Vec::new());
        for name in changes.differing.union(&changes.new) {
            let file = changes.root.join(name);
            if file.canonicalize().is_ok_and(|file| covered.contains(&file))
                || file.parent().is_some_and(folder::is_saved_failure)
            {
                continue;
            }
            if Language::of(name).is_some() && file.is_file() {
                uncovered.push(name.to_string_lossy());
            } else if folder::has_manifest_name(name)
                && !(file.exists() && folder::may_be_manifest(&file))
                && changes.old_text(name).is_some_and(|text| folder::reads_as_manifest(&text))
            {
                lost.push(name.to_string_lossy());
            }
        }
        let lists = [
            (format!("manifests that are gone since {revision}, and their jobs with them"), lost),
            (
                format!(
                    "kernels that differ from {revision}, but that no manifest of this run covers"
                ),
                uncovered,
            ),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(what, names)| format!("{WARNING}{what}: {}", some_of(&names))).collect()
    }

    /// Keeps the affected jobs, and says what was left out.
    pub fn select(&self, jobs: &mut Vec<Job>) -> Vec<String> {
        let Self { revision, changes, .. } = self;
        if let Some(doubt) = &self.doubt {
            return vec![format!("every job runs: {doubt}")];
        }
        let before = jobs.len();
        let mut unseen = BTreeSet::new();
        jobs.retain(|job| {
            // Nothing says which files a program or a library is made from. It is often built or
            // installed, so git need not hold it.
            let is_kernel = job.kernel().is_some();
            let is_manifest =
                |file: &PathBuf| job.place.as_ref().is_some_and(|place| place.file == *file);
            let mut affected = !is_kernel && !changes.differing.is_empty();
            for file in self.files_of(job) {
                match changes.state(&file) {
                    State::Same => {}
                    State::Changed => affected = true,
                    State::Unseen if (is_kernel || is_manifest(&file)) && file.exists() => {
                        affected = true;
                        unseen.insert(file);
                    }
                    State::Unseen => {}
                }
            }
            affected
        });

        let mut notes = Vec::new();
        if jobs.is_empty() {
            notes.push(format!("no change since {revision} affects any job, of {before}"));
        } else if jobs.len() < before {
            let left_out = before - jobs.len();
            notes.push(format!("{left_out} of {before} jobs left out: unchanged since {revision}"));
        }
        if let Some(file) = unseen.first() {
            let file = file.display();
            notes.push(format!(
                "files that git ignores or does not hold count as changed, such as {file}"
            ));
        }
        notes
    }

    /// A job's files, with the built-in kernels at their place in our repository.
    fn files_of(&self, job: &Job) -> impl Iterator<Item = PathBuf> {
        files_of(job).into_iter().map(|file| {
            match self.built_in.map(|all| file.strip_prefix(all.folder())) {
                Some(Ok(name)) => self.changes.root.join("kernels").join(name),
                _ => file,
            }
        })
    }
}

/// The repository whose revision the user means, if the first path lies in `inner`.
///
/// A submodule has a `HEAD` and a `main` of its own, which do not move when the project around it
/// takes another commit of it. So it is meant only by a command that starts inside it.
fn repository_to_compare(inner: &Path) -> Result<PathBuf> {
    if let Ok(here) = git::root_of(Path::new("."))
        && inner.starts_with(&here)
    {
        return Ok(here);
    }
    match git::superproject_of(inner)? {
        Some(outer) => repository_to_compare(&outer),
        None => Ok(inner.to_owned()),
    }
}

fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
        || file.ends_with("Cargo.toml")
        || file.ends_with("Cargo.lock")
}
