//! Asks git how a working tree differs from a revision.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use crate::error::{Error, Result};

/// A working tree against a commit. Paths are relative to `root`.
pub(super) struct Changes {
    pub root: PathBuf,
    commit: String,
    pub tracked: BTreeSet<PathBuf>,
    /// Edited, added or deleted, committed or not.
    pub differing: BTreeSet<PathBuf>,
    /// Neither tracked nor ignored.
    pub new: BTreeSet<PathBuf>,
    deleted: Vec<PathBuf>,
}

pub(super) enum State {
    Same,
    Changed,
    /// Ignored, or outside the repository.
    Unseen,
}

/// The top of the working tree that holds `folder`.
pub(super) fn root_of(folder: &Path) -> Result<PathBuf> {
    real(&git(folder, &["rev-parse", "--show-toplevel"])?)
}

/// The top of the working tree of which `root` is a submodule.
pub(super) fn superproject_of(root: &Path) -> Result<Option<PathBuf>> {
    let above = git(root, &["rev-parse", "--show-superproject-working-tree"])?;
    (!above.is_empty()).then(|| real(&above)).transpose()
}

fn real(line: &str) -> Result<PathBuf> {
    let path = Path::new(line.trim_end_matches('\n'));
    path.canonicalize().map_err(Error::io("read", path))
}

/// The commit that a revision names. As for `git diff`, `A...B` is where B, or HEAD, left A.
pub(super) fn commit(root: &Path, revision: &str) -> Result<String> {
    let named = |name: &str| {
        let commit = format!("{name}^{{commit}}");
        let commit = git(root, &["rev-parse", "--verify", "--end-of-options", &commit]);
        commit.map(|commit| commit.trim().to_owned()).map_err(|_| {
            let help = match name.contains("..") {
                true => "give one revision, or `BRANCH...` for the merge base",
                false => "is this a shallow clone?",
            };
            let root = root.display();
            Error::new(format!("--changed: git has no commit {name:?} in {root}; {help}"))
        })
    };
    let Some((one, other)) = revision.split_once("...") else { return named(revision) };
    let [one, other] = [one, other].map(|name| if name.is_empty() { "HEAD" } else { name });
    let base = git(root, &["merge-base", &named(one)?, &named(other)?]).map_err(|_| {
        Error::new(format!(
            "--changed: {one:?} and {other:?} have no commit in common; is this a shallow clone?"
        ))
    })?;
    Ok(base.trim().to_owned())
}

impl Changes {
    pub fn since(root: PathBuf, commit: String) -> Result<Self> {
        let list = |args: &[&str]| -> Result<BTreeSet<PathBuf>> {
            Ok(git(&root, args)?.split_terminator('\0').map(PathBuf::from).collect())
        };
        let differing = list(&[
            "diff",
            "--name-only",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            &commit,
            "--",
        ])?;
        Ok(Self {
            tracked: list(&["ls-files", "-z", "--recurse-submodules"])?,
            new: list(&["ls-files", "-z", "--others", "--exclude-standard"])?,
            deleted: differing.iter().filter(|file| !root.join(file).exists()).cloned().collect(),
            differing,
            commit,
            root,
        })
    }

    /// What a file held at the commit, if it was there.
    pub fn old_text(&self, file: &Path) -> Option<String> {
        git(&self.root, &["cat-file", "blob", &format!("{}:{}", self.commit, file.display())]).ok()
    }

    pub fn state(&self, file: &Path) -> State {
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
