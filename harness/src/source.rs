//! A kernel's source with its includes spliced in, and the way back to the user's files.

mod condition;
mod includes;
mod kernel;
mod lex;
mod macros;
mod splice;
#[cfg(test)]
mod tests;
mod wgsl;
mod words;

use std::path::{Path, PathBuf};

use self::includes::Assembly;
pub(crate) use self::kernel::{FloatControl, FloatMode, Kernel, Language, Pixel, PixelKind};
pub(crate) use self::words::{Word, words};
use crate::file::{MAX_BYTES, read, read_text};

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
    /// One text with no byte order mark or carriage return, and no `#include` but of CUDA's headers.
    /// WGSL is fully preprocessed; elsewhere, macros and conditionals are left to the compiler.
    Text(String),
    Spirv(Vec<u8>),
}

/// Why a kernel's source cannot be put together. It counts as a failed build.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}: error: {cause}", file.display(), line.map(|n| format!(":{n}")).unwrap_or_default())]
pub(crate) struct SourceError {
    file: PathBuf,
    line: Option<usize>,
    cause: String,
}

impl Code {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Spirv(bytes) => bytes,
        }
    }
}

impl Source {
    pub fn load(kernel: &Kernel) -> Result<Self, SourceError> {
        let mut assembly = Assembly::new(&kernel.include);
        let code = assemble(kernel, &mut assembly)?;
        Ok(Self { code, files: assembly.paths().collect(), lines: assembly.lines })
    }

    /// The user's file and line for a line of the text. Both count from 1.
    pub fn origin(&self, line: usize) -> (&Path, usize) {
        // Compilers report the end of the input on the line after the last.
        let known = self.lines.get(line.saturating_sub(1)).or(self.lines.last());
        let (file, line) = known.copied().unwrap_or((0, line));
        (&self.files[file], line)
    }
}

/// The files whose change could change the kernel, even if it cannot be loaded: those that it
/// reads, its own first, and the places where a missing include was looked for.
pub(crate) fn dependencies(kernel: &Kernel) -> Vec<PathBuf> {
    let mut assembly = Assembly::new(&kernel.include);
    // A failure is reported when the kernel is built.
    let _ = assemble(kernel, &mut assembly);
    let mut paths: Vec<_> = assembly.paths().collect();
    paths.extend(assembly.missing);
    paths
}

/// The identifier that `text` starts with. It is empty if there is none.
pub(crate) fn leading_name(text: &str) -> &str {
    lex::split_name(text).0
}

/// The tokens of WGSL with their byte offsets, without spaces and comments.
pub(crate) fn wgsl_tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    lex::tokens(text, lex::Dialect::Wgsl).filter_map(move |(kind, token)| {
        end += token.len();
        let is_blank = matches!(kind, lex::Kind::Blank | lex::Kind::LineBreak);
        (!is_blank).then_some((end - token.len(), token))
    })
}

/// The first line that would have a preprocessor read another file, in whichever dialect. In CUDA,
/// the compiler's own headers do not count.
pub(crate) fn first_inclusion(text: &str, language: Option<Language>) -> Option<usize> {
    let text = text.replace("??/", "\\").replace("??=", "#").replace("%:", "#");
    let includes = |line: &lex::Line<'_>| {
        let Some(lex::Directive { name, rest }) = line.directive() else { return false };
        let header = rest.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        let is_compilers = language == Some(Language::Cuda)
            && name == "include"
            && header.is_some_and(includes::may_be_compilers);
        ["include", "include_next", "import", "embed"].contains(&name.as_str()) && !is_compilers
    };
    let first = |dialect| lex::lines(&text, dialect).find(includes).map(|line| line.number);
    first(lex::Dialect::C).or_else(|| first(lex::Dialect::Wgsl))
}

fn assemble(kernel: &Kernel, assembly: &mut Assembly<'_>) -> Result<Code, SourceError> {
    let path = &kernel.path;
    let whole_file = |cause| SourceError { file: path.clone(), line: None, cause };
    if kernel.language == Language::Spirv {
        assembly.register(path);
        let bytes = read(path).map_err(|error| whole_file(format!("cannot be read: {error}")));
        return bytes.map(Code::Spirv);
    }
    let file = assembly.open(path).map_err(whole_file)?;
    match kernel.language {
        Language::Wgsl => wgsl::preprocess(assembly, &file, &kernel.defines)?,
        Language::Ptx => assembly.push(&file.text, (file.index, 1))?,
        _ => splice::splice(assembly, &file, kernel)?,
    }
    Ok(Code::Text(std::mem::take(&mut assembly.text)))
}
