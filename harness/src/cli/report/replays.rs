//! Carries the replay folders of joined runs into the new report's folder.
//!
//! Results come from other machines, so nothing is read that lies outside their own folder.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use qconform_reports::internal::RunRecord;

use crate::error::{Error, Result};
use crate::runner::Out;

/// The folders found so far, each with its name in its own run.
///
/// Two runs can use one name, so until [`Replays::carry`] a job's `replay` is an index into these.
#[derive(Default)]
pub(super) struct Replays(Vec<(String, PathBuf)>);

impl Replays {
    /// Looks for the replay folders of `run` beside `file`, from which it was read.
    pub fn find(&mut self, run: &mut RunRecord, file: &Path) -> Result<()> {
        let mut lost = false;
        for job in &mut run.results {
            let Some(name) = job.replay.take() else { continue };
            let folder = file.with_file_name(&name);
            let is_plain = |part| matches!(part, Component::Normal(_));
            let is_ours =
                name.starts_with("failures/") && Path::new(&name).components().all(is_plain);
            let real = folder.canonicalize();
            if !is_ours || real.as_ref().is_ok_and(|real| *real != folder) {
                let file = file.display();
                return Err(Error::new(format!(
                    "{file} names a replay folder outside the failures/ beside it: {name:?}"
                )));
            }
            if real.is_ok() {
                job.replay = Some(self.0.len().to_string());
                self.0.push((name, folder));
            }
            lost |= real.is_err();
        }
        if lost {
            run.notes.push("some replay folders were not beside their results.json".to_owned());
        }
        Ok(())
    }

    /// Copies the folders of the joined run's jobs, in place of those of an earlier report.
    pub fn carry(self, run: &mut RunRecord, out: &mut Out) -> Result<()> {
        let mut staged = Vec::new();
        for job in &mut run.results {
            if let Some(index) = job.replay.take().and_then(|index| index.parse::<usize>().ok()) {
                let (name, folder) = &self.0[index];
                let copy = out.staging().join(index.to_string());
                copy_folder(folder, &copy).map_err(Error::io("copy", folder))?;
                staged.push((job, name, copy));
            }
        }
        // Only now: `--out` may be one of the folders that were copied from.
        out.sweep(&[])?;
        for (job, name, copy) in staged {
            let target = out.staging().join(name);
            fs::create_dir_all(target.parent().unwrap_or(&target))
                .and_then(|()| fs::rename(copy, &target))
                .map_err(Error::io("write", &target))?;
            job.replay = Some(out.adopt(name)?);
        }
        Ok(())
    }
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, name) = (entry.file_type()?, entry.file_name());
        if kind.is_dir() {
            copy_folder(&entry.path(), &to.join(name))?;
        } else if kind.is_file() {
            fs::copy(entry.path(), to.join(name))?;
        } else {
            return Err(io::Error::other(format!("{} is not a plain file", name.display())));
        }
    }
    Ok(())
}
