//! The keys of a manifest, by what they describe. The reader and the JSON Schema share these lists.

/// Only at the top level.
pub(super) const TOP: [&str; 2] = ["format", "variant"];

pub(super) const JOB: [&str; 5] = ["name", "op", "scheme", "allow", "known"];

/// How a kernel is built.
pub(super) const KERNEL: [&str; 8] =
    ["kernel", "entry", "include", "defines", "options", "spec", "subgroup", "float_controls"];

/// How a kernel is called. With none of these it has the plain interface.
pub(super) const CALL: [&str; 16] = [
    "bind",
    "set",
    "threads",
    "groups",
    "local",
    "output",
    "activations",
    "init",
    "padding",
    "block_stride",
    "field_offsets",
    "multiple",
    "maximum",
    "broadcast",
    "permuted",
    "precision",
];

pub(super) const EXEC: [&str; 2] = ["exec", "exec_args"];

pub(super) const LIBRARY: [&str; 2] = ["library", "symbol"];

/// The keys of a `[[known]]` entry.
pub(super) const KNOWN: [&str; 7] =
    ["reason", "scheme", "name", "entry", "device", "verdict", "digest"];

/// Every key of the top level.
pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    of_variant().chain(TOP)
}

pub(super) fn of_variant() -> impl Iterator<Item = &'static str> + Clone {
    JOB.into_iter().chain(KERNEL).chain(CALL).chain(EXEC).chain(LIBRARY)
}
