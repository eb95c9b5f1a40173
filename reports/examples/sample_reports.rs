//! Writes the reports of made-up runs into a folder, for the browser tests and for work on the page.

#[path = "../tests/reports/sample.rs"]
mod sample;

use std::path::PathBuf;

use qconform_reports::{FileError, Run};

fn main() -> Result<(), FileError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("usage: sample_reports FOLDER"));
    sample::mixed().write_folder(&folder.join("mixed"))?;
    sample::hostile().write_folder(&folder.join("hostile"))?;
    sample::large().write_folder(&folder.join("large"))?;
    Run::default().write_folder(&folder.join("empty"))
}
