//! Where things that can be made again are kept between runs.
//!
//! Several runs share the cache at once, so its files are written with `write_atomic`. It may be
//! missing or read-only, which costs only time.

use std::env;
use std::path::PathBuf;

/// The cache's folder for one kind of thing. It may not exist yet.
pub(crate) fn folder(kind: &str) -> Option<PathBuf> {
    let chosen = env::var_os("QCONFORM_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(dirs::cache_dir()?.join("qconform")))?.join(kind))
}
