//! The released items of `qconform`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use qconform::{Check, Error, Report, main, serve_if_worker};

use super::traits::*;

qconform::worker!();

fn signatures() {
    let _: fn(Check) -> Check = Check::quick;
    let _: fn(Check, u64) -> Check = Check::seed;
    let _: fn(Check) -> Check = Check::strict;
    let _: fn(Check) -> Check = Check::allow_unsupported;
    let _: fn(Check, Duration) -> Check = Check::timeout;
    let _: fn(Check, Duration) -> Check = Check::build_timeout;
    let _: fn(Check) -> Result<Report, Error> = Check::run;
    implements!(Check: Auto + Clone + Debug);
    implements!(Error: Send + Sync + Unpin + std::error::Error + Display + Debug + From<qconform_reports::FileError>);
    let _: fn(&Report) -> bool = Report::passed;
    let _: fn(&Report) -> &Report = Report::assert_passed;
    let _: fn(&Report) -> &qconform_reports::Run = Report::record;
    implements!(Report: Auto + Clone + Debug + Display);
    let _: fn() -> ExitCode = main;
    let _: fn() = serve_if_worker;
}

fn generic_signatures(path: impl Into<PathBuf> + Copy, name: impl Into<String> + Copy) -> Check {
    let check = Check::new(path).path(path).include(path).out(path);
    check.scheme(name).backend(name).op(name).device(name)
}
