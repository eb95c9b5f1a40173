//! A user's error, and the place in their file that it points to.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::{Deserialize, Serialize};

use crate::file;

/// A stretch of a manifest. The span counts bytes of the text that [`file::read_text`] returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub file: PathBuf,
    pub span: Range<usize>,
}

/// A value, with the place where a manifest gives it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Placed<T> {
    pub value: T,
    pub place: Option<Place>,
}

/// Bad input: nothing can be judged until the user fixes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InputError {
    pub message: String,
    pub place: Option<Place>,
    pub help: Option<String>,
}

impl InputError {
    pub fn new(message: impl Into<String>, place: Option<&Place>) -> Self {
        Self { message: message.into(), place: place.cloned(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The message, then the manifest's line if it can still be read, then the help.
impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.no_name().primary_title(&self.message));
        if let Some(Place { file, span }) = &self.place {
            let path = inert(&file.to_string_lossy());
            // The file may have changed since it was loaded.
            group = match file::read_text(file) {
                Ok(text) if text.get(span.clone()).is_some() => {
                    let mark = AnnotationKind::Primary.span(span.clone());
                    group.element(Snippet::source(text).path(path).annotation(mark))
                }
                _ => group.element(Origin::path(path)),
            };
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(inert(help)));
        }
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for InputError {}

/// The renderer disarms control characters in titles and snippets, but not in paths or messages.
fn inert(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The candidate that `word` is most likely a typo for, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let bare = |text: &str| text.to_lowercase().replace(['_', '-', ' '], "");
    let word = bare(word);
    let tolerated = word.len().div_ceil(4).min(3);
    candidates
        .into_iter()
        .map(|candidate| (bare(candidate), candidate))
        .filter(|(bare, _)| bare.len().abs_diff(word.len()) <= tolerated)
        .map(|(bare, candidate)| (strsim::osa_distance(&word, &bare), candidate))
        .filter(|&(distance, _)| distance <= tolerated && distance < word.len())
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Help for an unknown word: the near miss, or else all that would have been accepted.
pub(crate) fn advice<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    match nearest(word, candidates.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("expected one of: {}", candidates.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typos_are_matched_and_strangers_are_not() {
        let words = ["q4_0", "q4_k", "scheme", "set", "x"];
        for (word, meant) in [
            ("Q4K", Some("q4_k")),
            ("q4_k_m", Some("q4_k")),
            ("shceme", Some("scheme")),
            ("schemes", Some("scheme")),
            ("buffers", None),
            ("y", None),
        ] {
            assert_eq!(nearest(word, words), meant, "{word}");
        }
    }

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        let place = Place { file: "gone\x1b[2J.toml".into(), span: 0..1 };
        let shown = InputError::new("a\x1b[2J", Some(&place)).help("b\x1b[2J").to_string();
        assert!(shown.contains("gone") && !shown.contains('\x1b'), "{shown:?}");
    }
}
