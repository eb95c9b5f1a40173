//! What one comparison with the peer covers.

use super::instrument::Pool;

/// Some operations, and the code of ggml's CPU back end that is changed for them.
pub(in crate::bench) struct Suite {
    /// It names the suite's folder.
    pub(super) name: &'static str,
    pub(super) operations: &'static [&'static Operations],
    pub(super) parts: &'static [Part],
    pub(super) pool: Pool,
    /// Changes that both tools always get. Their lines have no mutants.
    pub(super) patches: &'static [Patch],
    /// The file in the repository that gives a reason for each mutant that passes qconform.
    pub(super) survivors: &'static str,
    /// Whether the peer gets a mutant on the best served schemes too, as qconform does. Otherwise it
    /// gets only the scheme on which qconform caught it.
    pub(super) gives_peer_best_served: bool,
}

/// Operations that are run together.
pub(super) struct Operations {
    /// As qconform's `--op` takes them.
    pub ours: &'static str,
    /// As the peer's `-o` takes them.
    pub theirs: &'static str,
    /// The pattern for the peer's cases of one type, by ggml's name, or for all that are timed.
    pub cases: fn(Option<&str>) -> String,
    /// The schemes on which mutants are judged.
    pub schemes: fn() -> Vec<&'static str>,
    /// The schemes that have the most paths or cases.
    pub best_served: &'static [&'static str],
    /// How many cores the peer is told of when it judges mutants, if not the machine's. It gives ggml a
    /// thread for every two, and a single thread shares no rows and joins no splits.
    pub peer_cores: Option<usize>,
}

/// A row of the table.
pub(super) struct Part {
    pub name: &'static str,
    pub operations: &'static Operations,
    /// How many of its mutants are scored.
    pub scored: usize,
    pub sources: &'static [Source],
}

/// Some functions of one file.
pub(super) struct Source {
    /// From `src/ggml-cpu`.
    pub file: &'static str,
    pub has_function: fn(&str) -> bool,
    /// How many mutants are planted. Some do not compile, and some lie in code that is never run.
    pub planted: usize,
}

/// The first `old` in a file becomes `new`. Each is within one line.
pub(super) struct Patch {
    pub file: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}
