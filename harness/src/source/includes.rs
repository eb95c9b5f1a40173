//! Finds and reads included files, and gathers the output with the origin of each line.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::{MAX_BYTES, SourceError, read_text};

pub(super) const MAX_DEPTH: usize = 64;
/// Bounds the work on files that include each other over and over, yet give little output.
const MAX_INCLUDES: usize = 20_000;

/// A source text in the making.
pub(super) struct Assembly<'a> {
    folders: &'a [PathBuf],
    paths: Vec<PathBuf>,
    /// By canonical path, so that two routes to one file give one index.
    opened: HashMap<PathBuf, File>,
    includes: usize,
    bytes_included: usize,
    /// Where includes were looked for in vain.
    pub missing: BTreeSet<PathBuf>,
    pub text: String,
    pub lines: Vec<(usize, usize)>,
}

/// A file that has been read.
#[derive(Clone)]
pub(super) struct File {
    pub index: usize,
    pub text: Rc<str>,
}

/// A file's index, and a line in it.
pub(super) type At = (usize, usize);

/// Whether a header's name can lead only to a file below the folders that a compiler searches.
pub(super) fn may_be_compilers(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    name.split('/').all(|part| !matches!(part, "" | "..") && part.chars().all(is_plain))
}

pub(super) fn not_found(name: &str) -> String {
    format!(
        "cannot find the included file {name}; name its folder with --include, or with the key \
         include of the manifest"
    )
}

impl<'a> Assembly<'a> {
    pub fn new(folders: &'a [PathBuf]) -> Self {
        Self {
            folders,
            paths: Vec::new(),
            opened: HashMap::new(),
            includes: 0,
            bytes_included: 0,
            missing: BTreeSet::new(),
            text: String::new(),
            lines: Vec::new(),
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.paths.iter().cloned()
    }

    /// Lists a file among those that the kernel reads, and returns its index.
    pub fn register(&mut self, path: &Path) -> usize {
        self.paths.push(path.to_owned());
        self.paths.len() - 1
    }

    pub fn open(&mut self, path: &Path) -> Result<File, String> {
        let identity = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if let Some(file) = self.opened.get(&identity) {
            return Ok(file.clone());
        }
        let index = self.register(path);
        let text =
            read_text(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let file = File { index, text: text.into() };
        self.opened.insert(identity, file.clone());
        Ok(file)
    }

    /// Opens what `#include operand` means in the file `from`.
    pub fn find(&mut self, operand: &str, from: usize) -> Result<File, String> {
        match self.locate(operand, from)? {
            (_, Some(path)) => self.open(&path),
            (name, None) => Err(not_found(name)),
        }
    }

    /// The name in `operand`, and the file of that name if there is one.
    pub fn locate<'o>(
        &mut self,
        operand: &'o str,
        from: usize,
    ) -> Result<(&'o str, Option<PathBuf>), String> {
        let between = |open, close| Some(operand.strip_prefix(open)?.split_once(close)?.0);
        let mut folders: Vec<_> = self.folders.iter().map(PathBuf::as_path).collect();
        let beside = self.paths[from].parent().unwrap_or(Path::new(""));
        let name = if let Some(name) = between('"', '"') {
            folders.insert(0, beside);
            name
        } else if let Some(name) = between('<', '>') {
            folders.push(beside);
            name
        } else {
            return Err(format!("#include needs a file name in quotes, and got ({operand})"));
        };
        let candidates: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
        if let Some(path) = candidates.iter().find(|path| path.is_file()) {
            return Ok((name, Some(path.clone())));
        }
        self.missing.extend(candidates);
        Ok((name, None))
    }

    /// Accounts for going through `file` once more, on behalf of the line `at`.
    pub fn enter(&mut self, file: &File, at: At) -> Result<(), SourceError> {
        self.includes += 1;
        self.bytes_included += file.text.len();
        if self.includes > MAX_INCLUDES || self.bytes_included > MAX_BYTES {
            let limit = format!("{MAX_INCLUDES} files or {} MiB", MAX_BYTES >> 20);
            return Err(self.error(at, format!("the includes add up to more than {limit}")));
        }
        Ok(())
    }

    /// Why `next` cannot be entered from `stack`, the files being read, outermost first.
    pub fn too_deep(&self, stack: &[usize], next: usize) -> String {
        let Some(start) = stack.iter().rposition(|&file| file == next) else {
            return format!("includes nest more than {MAX_DEPTH} deep");
        };
        let name = |&file: &usize| self.paths[file].file_name().unwrap_or_default().display();
        let cycle = stack[start..].iter().chain([&next]).map(|file| name(file).to_string());
        format!("include cycle: {}", cycle.collect::<Vec<_>>().join(" -> "))
    }

    /// Adds text that stands for the lines from `at` on, and a line break.
    pub fn push(&mut self, text: &str, (file, line): At) -> Result<(), SourceError> {
        if self.text.len() + text.len() > MAX_BYTES {
            let cause = format!("the expanded source is larger than {} MiB", MAX_BYTES >> 20);
            return Err(self.error((file, line), cause));
        }
        self.text.extend([text, "\n"]);
        self.lines.extend((line..=line + text.matches('\n').count()).map(|line| (file, line)));
        Ok(())
    }

    pub fn error(&self, (file, line): At, cause: String) -> SourceError {
        SourceError { file: self.paths[file].clone(), line: Some(line), cause }
    }
}
