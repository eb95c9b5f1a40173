//! The output folder: one run at a time, and no replay file removed that we did not write.
//!
//! `.qconform/` holds the lock, a ledger of the replay files that we wrote, and the staging folder
//! in which workers write. A replay folder is moved from there when its job has ended.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{self, Component, Path, PathBuf};
use std::thread;
use std::time::Duration;

use qconform_reports::write_atomic;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::worker::{self, NoAnswer};

const PRIVATE: &str = ".qconform";

/// An output folder that no other run is using.
pub(crate) struct Out {
    folder: PathBuf,
    /// The digest of each replay file as we wrote it, by its path in the folder.
    ledger: BTreeMap<PathBuf, u64>,
    _lock: File,
}

impl Out {
    /// Takes the folder, and calls `waiting` if another run has to finish with it first.
    pub fn take(folder: &Path, waiting: &mut dyn FnMut()) -> Result<Self> {
        let private = folder.join(PRIVATE);
        let lock = fs::create_dir_all(&private)
            .and_then(|()| {
                File::options().write(true).create(true).truncate(false).open(private.join("lock"))
            })
            .map_err(Error::io("write to", folder))?;
        let mut waiting = Some(waiting);
        // On a file system without locks, the files are still replaced atomically.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            if worker::is_interrupted() {
                return Err(NoAnswer::Cancelled.into());
            }
            if let Some(waiting) = waiting.take() {
                waiting();
            }
            thread::sleep(Duration::from_millis(50));
        }
        let ledger = fs::read(private.join("ledger.json")).unwrap_or_default();
        let out = Self {
            folder: path::absolute(folder).map_err(Error::io("write to", folder))?,
            ledger: serde_json::from_slice(&ledger).unwrap_or_default(),
            _lock: lock,
        };
        out.clear_staging();
        Ok(out)
    }

    /// Where workers write.
    pub fn staging(&self) -> PathBuf {
        self.folder.join(PRIVATE).join("staging")
    }

    fn clear_staging(&self) {
        let _ = fs::remove_dir_all(self.staging());
    }

    /// Removes the replay files of earlier runs, but for those that were edited since and the
    /// folders that hold something in `needed`.
    pub fn sweep(&mut self, needed: &[PathBuf]) -> Result<()> {
        let folder = self.folder.canonicalize().map_err(Error::io("read", &self.folder))?;
        // A replay folder is `failures/JOB/DEVICE`.
        let replay_of = |file: &Path| file.components().take(3).collect::<PathBuf>();
        let needed: Vec<PathBuf> = needed
            .iter()
            .filter_map(|path| {
                Some(replay_of(path.canonicalize().ok()?.strip_prefix(&folder).ok()?))
            })
            .collect();
        for (file, digest) in
            self.ledger.extract_if(.., |file, _| !needed.contains(&replay_of(file)))
        {
            let path = folder.join(&file);
            if is_inside(&file) && digest_of(&path).is_ok_and(|found| found == digest) {
                fs::remove_file(&path).map_err(Error::io("remove", &path))?;
                // This stops at the first folder that is not empty.
                let _ = path.ancestors().skip(1).try_for_each(fs::remove_dir);
            }
        }
        self.save_ledger()
    }

    /// Moves a replay folder out of staging, and returns the name that it then has.
    pub fn adopt(&mut self, replay: &str) -> Result<String> {
        let staged = self.staging().join(replay);
        let name = (1..)
            .map(|count| if count == 1 { replay.to_owned() } else { format!("{replay}-{count}") })
            .find(|name| self.folder.join(name).symlink_metadata().is_err())
            .expect("the names have no end");
        self.enter(&staged, Path::new(&name)).map_err(Error::io("read", &staged))?;
        self.save_ledger()?;
        let target = self.folder.join(&name);
        fs::create_dir_all(target.parent().unwrap_or(&self.folder))
            .and_then(|()| fs::rename(&staged, &target))
            .map_err(Error::io("write", &target))?;
        Ok(name)
    }

    fn enter(&mut self, staged: &Path, name: &Path) -> io::Result<()> {
        if !staged.is_dir() {
            self.ledger.insert(name.to_owned(), digest_of(staged)?);
            return Ok(());
        }
        fs::read_dir(staged)?.try_for_each(|entry| {
            let entry = entry?;
            self.enter(&entry.path(), &name.join(entry.file_name()))
        })
    }

    fn save_ledger(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.ledger).map_err(Error::new)?;
        Ok(write_atomic(&self.folder.join(PRIVATE).join("ledger.json"), &json)?)
    }
}

impl Drop for Out {
    fn drop(&mut self) {
        self.clear_staging();
    }
}

fn is_inside(file: &Path) -> bool {
    file.starts_with("failures")
        && file.components().all(|part| matches!(part, Component::Normal(_)))
}

fn digest_of(file: &Path) -> io::Result<u64> {
    fs::read(file).map(|bytes| xxh3_64(&bytes))
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    const REPLAY: &str = "failures/job/device";

    /// One run's use of the folder: it sweeps, and then a job leaves a replay folder, or none does.
    fn run(folder: &Path, needed: &[PathBuf], fails: bool) -> Option<String> {
        let mut out = Out::take(folder, &mut || panic!("the folder is free")).unwrap();
        out.sweep(needed).unwrap();
        for name in ["input.bin", "source/kernel.cl"] {
            write_atomic(&out.staging().join(REPLAY).join(name), b"ours").unwrap();
        }
        fails.then(|| out.adopt(REPLAY).unwrap())
    }

    #[test]
    fn old_replay_folders_and_half_written_ones_go() {
        let folder = TempDir::new().unwrap();
        for _ in 0..2 {
            assert_eq!(run(folder.path(), &[], true).unwrap(), REPLAY);
            assert!(folder.path().join(REPLAY).join("source/kernel.cl").exists());
        }
        run(folder.path(), &[], false);
        assert!(!folder.path().join("failures").exists());
        assert!(!folder.path().join(PRIVATE).join("staging").exists());
    }

    #[test]
    fn an_edited_or_added_file_stays_and_the_next_replay_goes_beside_it() {
        for name in ["source/kernel.cl", "notes.txt"] {
            let folder = TempDir::new().unwrap();
            run(folder.path(), &[], true);
            let mine = folder.path().join(REPLAY).join(name);
            fs::write(&mine, "mine").unwrap();
            for _ in 0..2 {
                assert_eq!(run(folder.path(), &[], true).unwrap(), format!("{REPLAY}-2"));
            }
            assert_eq!(fs::read(&mine).unwrap(), b"mine");
        }
    }

    #[test]
    fn a_folder_that_the_run_reads_stays_until_it_is_not_needed() {
        let folder = TempDir::new().unwrap();
        run(folder.path(), &[], true);
        let replay = folder.path().join(REPLAY);
        run(folder.path(), &[replay.join("source/kernel.cl")], false);
        assert!(replay.join("input.bin").exists());
        run(folder.path(), &[], false);
        assert!(!replay.exists());
    }

    #[test]
    fn a_ledger_cannot_name_files_elsewhere() {
        let folder = TempDir::new().unwrap();
        let mine = folder.path().join("mine");
        fs::write(&mine, "mine").unwrap();
        let out = folder.path().join("out");
        fs::create_dir_all(out.join("failures")).unwrap();
        let names = [mine.clone(), "../mine".into(), "failures/../../mine".into()];
        let ledger = BTreeMap::from(names.map(|name| (name, xxh3_64(b"mine"))));
        let json = serde_json::to_vec(&ledger).unwrap();
        write_atomic(&out.join(PRIVATE).join("ledger.json"), &json).unwrap();
        run(&out, &[], false);
        assert!(mine.exists());
    }
}
