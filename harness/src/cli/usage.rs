//! A command line that clap refuses. It may still name the files that a CI job will publish.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::runner::Paths;

/// Makes the `--junit` and `--summary` of a refused `run` or `report` say what was wrong.
pub(super) fn report(error: &clap::Error) {
    let words: Vec<OsString> = env::args_os().skip(1).take_while(|word| word != "--").collect();
    let writes = words.first().is_some_and(|command| command == "run" || command == "report");
    if !writes || words.iter().any(|word| word == "--list") {
        return;
    }
    let message = error.to_string();
    let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let [out, junit, summary] = ["--out", "--junit", "--summary"].map(|flag| value(&words, flag));
    let paths = Paths {
        out: out.as_deref().unwrap_or(Path::new("qconform.out")),
        junit: junit.as_deref(),
        summary: summary.as_deref(),
    };
    super::report_failed_start(paths, [], &Error::new(cause));
}

/// A flag's first value. clap stops at an error, and so tells nothing of the flags after it.
fn value(words: &[OsString], flag: &str) -> Option<PathBuf> {
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.to_str().map(|word| word.split_once('=').ok_or(word)) {
            Some(Ok((name, value))) if name == flag => return Some(value.into()),
            Some(Err(name)) if name == flag => {
                let value =
                    words.next().filter(|value| !value.as_encoded_bytes().starts_with(b"-"));
                return value.map(PathBuf::from);
            }
            // Its value is for the user's program, and may look like a flag of ours.
            Some(Err("--exec-arg")) => _ = words.next(),
            _ => {}
        }
    }
    None
}
