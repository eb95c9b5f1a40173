//! `--changed REV`: the jobs whose files differ from a git revision. In doubt, a job runs.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use super::builtin::BuiltIn;
use super::plan::files_of;
use crate::error::{Error, Result};
use crate::job::{Job, Target};

/// Keeps the affected jobs, and says what was left out.
pub(super) fn select(
    jobs: &mut Vec<Job>,
    revision: &str,
    paths: &[PathBuf],
    built_in: Option<&BuiltIn>,
) -> Result<Vec<String>> {
    let first = paths.first().map_or(Path::new("."), PathBuf::as_path);
    let first = first.canonicalize().map_err(Error::io("read", first))?;
    let folder = first.ancestors().find(|folder| folder.is_dir()).unwrap_or(&first);
    let changes = Changes::since(revision, folder)?;

    let is_ours = changes.tracked.contains(Path::new("kernels/Cargo.toml"))
        && std::fs::read_to_string(changes.root.join("kernels/Cargo.toml"))
            .is_ok_and(|text| text.contains("name = \"qconform-kernels\""));
    if is_ours && let Some(file) = changes.differing.iter().chain(&changes.new).find(|f| is_rust(f))
    {
        return Ok(vec![format!("every job runs: {} differs from {revision}", file.display())]);
    }
    if built_in.is_some() && !is_ours {
        return Err(Error::new(
            "--changed needs a PATH: the built-in kernels are not in this repository",
        ));
    }
    let in_repository = |file: PathBuf| match built_in.map(|all| file.strip_prefix(all.folder())) {
        Some(Ok(name)) => changes.root.join("kernels").join(name),
        _ => file,
    };

    let before = jobs.len();
    let mut unseen = BTreeSet::new();
    jobs.retain(|job| {
        // Nothing says which files a program or a library is made from.
        let is_kernel = matches!(job.target, Target::Kernel(_));
        let mut affected = !is_kernel && !changes.differing.is_empty();
        for file in files_of(job).into_iter().map(in_repository) {
            match changes.state(&file) {
                State::Same => {}
                State::Changed => affected = true,
                State::Unseen if is_kernel && file.exists() => {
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
    Ok(notes)
}

fn is_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
        || file.ends_with("Cargo.toml")
        || file.ends_with("Cargo.lock")
}

/// A working tree against a revision. Paths are relative to `root`.
struct Changes {
    root: PathBuf,
    tracked: BTreeSet<PathBuf>,
    /// Edited, added or deleted, committed or not.
    differing: BTreeSet<PathBuf>,
    /// Neither tracked nor ignored.
    new: BTreeSet<PathBuf>,
    deleted: Vec<PathBuf>,
}

enum State {
    Same,
    Changed,
    /// Ignored, or outside the repository.
    Unseen,
}

impl Changes {
    fn since(revision: &str, folder: &Path) -> Result<Self> {
        let root = git(folder, &["rev-parse", "--show-toplevel"])?;
        let root = Path::new(root.trim_end_matches('\n'));
        let root = root.canonicalize().map_err(Error::io("read", root))?;
        let commit = format!("{revision}^{{commit}}");
        let commit =
            git(&root, &["rev-parse", "--verify", "--end-of-options", &commit]).map_err(|_| {
                Error::new(format!(
                    "--changed: git has no commit {revision:?}; is this a shallow clone?"
                ))
            })?;
        let list = |args: &[&str]| -> Result<BTreeSet<PathBuf>> {
            Ok(git(&root, args)?.split_terminator('\0').map(PathBuf::from).collect())
        };
        let differing = list(&[
            "diff",
            "--name-only",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            commit.trim(),
            "--",
        ])?;
        Ok(Self {
            tracked: list(&["ls-files", "-z", "--recurse-submodules"])?,
            new: list(&["ls-files", "-z", "--others", "--exclude-standard"])?,
            deleted: differing.iter().filter(|file| !root.join(file).exists()).cloned().collect(),
            differing,
            root,
        })
    }

    fn state(&self, file: &Path) -> State {
        let inside = |path: PathBuf| Some(path.strip_prefix(&self.root).ok()?.to_owned());
        let real = file.canonicalize().ok().and_then(inside);
        // Git names a link or a submodule, and not the files that are reached through it.
        let file = path::absolute(file).unwrap_or_else(|_| file.to_owned());
        let on_the_way = file
            .ancestors()
            .filter_map(|step| inside(step.parent()?.canonicalize().ok()?.join(step.file_name()?)));
        let above_real = real.iter().flat_map(|real| real.ancestors()).map(Path::to_owned);
        let differs = |step: PathBuf| self.differing.contains(&step) || self.new.contains(&step);
        // A deleted file of the same name may have stood before this one on the include path.
        let uncovered = self.deleted.iter().any(|deleted| deleted.file_name() == file.file_name());
        if uncovered || on_the_way.chain(above_real).any(differs) {
            State::Changed
        } else if real.is_some_and(|real| self.tracked.contains(&real)) {
            State::Same
        } else {
            State::Unseen
        }
    }
}

fn git(folder: &Path, args: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .current_dir(folder)
        .args(args)
        .output()
        .map_err(|cause| Error::new(format!("--changed cannot run git: {cause}")))?;
    if !output.status.success() {
        let words = String::from_utf8_lossy(&output.stderr);
        return Err(Error::new(format!("--changed, in {}: {}", folder.display(), words.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
