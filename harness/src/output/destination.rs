//! Where a path leads: to a file, which is replaced, or to a stream, which is added to.

use std::env;
use std::io::{self, ErrorKind};
use std::path::{self, Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Each holds an absolute path, whose links have been followed as far as a descriptor.
#[derive(Clone)]
pub(super) enum Destination {
    /// A regular file, or nothing yet.
    File(PathBuf),
    /// Opened again by name, these two would write over what we print when that goes to a file.
    Stdout(PathBuf),
    Stderr(PathBuf),
    /// A pipe, a device, another descriptor, or the summary that a GitHub step's commands share.
    Stream(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        let descriptors = Path::new("/dev/fd").canonicalize().ok();
        let mut path = in_real_folder(path)?;
        for _ in 0..MAX_LINKS {
            if descriptors.is_some() && path.parent() == descriptors.as_deref() {
                return Ok(match path.file_name().and_then(|name| name.to_str()) {
                    Some("1") => Self::Stdout(path),
                    Some("2") => Self::Stderr(path),
                    _ => Self::Stream(path),
                });
            }
            let Ok(target) = path.read_link() else { break };
            path = in_real_folder(&path.with_file_name(target))?;
        }
        match path.metadata() {
            Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() || is_step_summary(&path) => Ok(Self::Stream(path)),
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            _ => Ok(Self::File(path)),
        }
    }

    /// A name that is equal for any two paths to one place.
    pub fn real_name(&self) -> PathBuf {
        let (Self::File(path) | Self::Stdout(path) | Self::Stderr(path) | Self::Stream(path)) =
            self;
        path.canonicalize().unwrap_or_else(|_| path.clone())
    }
}

fn is_step_summary(path: &Path) -> bool {
    let summary = env::var_os("GITHUB_STEP_SUMMARY").map(PathBuf::from);
    summary.and_then(|file| file.canonicalize().ok()).is_some_and(|file| file == path)
}

/// Resolves all but the last part of a path, though some of its folders are still to be made.
fn in_real_folder(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path::absolute(path)?.components() {
        if real.has_root() {
            real = real.canonicalize().unwrap_or(real);
        }
        match part {
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
    }
    Ok(real)
}
