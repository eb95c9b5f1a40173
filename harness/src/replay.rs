//! Replay folders: one failure, with all that it takes to run it again on any machine.
//!
//! The folder's format is its own. `replay.json` has a version, and the way to call the kernel is
//! an ordinary manifest, so no type of this crate is ever stored as it is.

mod read;
mod readme;
mod record;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use self::read::Folder;
pub(crate) use self::write::{save_case, save_job, save_unlaunched};

const RECORD: &str = "replay.json";
const MANIFEST: &str = "kernel.toml";
const REPRODUCER: &str = "repro.c";
const BLOCKS: &str = "blocks.bin";

/// The file of an input other than the blocks.
fn input_file(operand: crate::case::Operand) -> String {
    format!("{operand}.bin")
}
