//! The HTML report: one file that needs no network.

use std::path::Path;

use maud::DOCTYPE;

use crate::{Run, terminal};

/// The run as one web page.
pub fn html(run: &Run) -> String {
    let page = maud::html! {
        (DOCTYPE)
        meta charset="utf-8";
        title { "qconform" }
        pre { (terminal::summary(run)) }
        @for job in run.notable() { pre { (terminal::failure(job, Path::new(""))) } }
    };
    page.into_string()
}
