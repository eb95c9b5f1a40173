//! A kernel's source with its includes spliced in, and the way back to the user's files.

use std::path::PathBuf;

/// What a backend builds.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub code: Code,
    /// Every file that was read, the kernel's own first.
    pub files: Vec<PathBuf>,
    /// For each line of the text: an index into `files`, and the line there, from 1.
    pub lines: Vec<(usize, usize)>,
}

/// The code itself.
#[derive(Clone, Debug)]
pub(crate) enum Code {
    /// One text with no `#include`, byte order mark or carriage return. WGSL is fully preprocessed;
    /// in GLSL and OpenCL C, macros and conditionals are left to the compiler.
    Text(String),
    Spirv(Vec<u8>),
}
