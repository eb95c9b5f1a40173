//! A bit-for-bit conformance harness for GGUF quantisation kernels.
//!
//! An engine checks its kernels in `cargo test` with [`Check`]. They run in copies of the test
//! binary, which [`worker!`] makes possible, so a kernel that crashes fails only its own job.
//!
//! ```no_run
//! qconform::worker!();
//!
//! fn kernels_conform() -> Result<(), qconform::Error> {
//!     let report = qconform::Check::new("kernels").scheme("q4_0").run()?;
//!     insta::assert_snapshot!(report.assert_passed());
//!     Ok(())
//! }
//! ```

mod api;
mod backend;
mod cache;
mod case;
mod check;
mod checker;
mod cli;
mod clock;
mod diagnosis;
mod error;
mod file;
mod formula;
mod ggml;
mod input_error;
mod job;
mod manifest;
mod op;
mod output;
mod probe;
mod process;
mod replay;
mod rng;
mod runner;
mod source;
mod stop;
mod subject;
mod sync;
mod trial;
mod worker;

pub use api::{Check, Report};
#[doc(hidden)]
pub use cli::main;
pub use error::Error;
pub use worker::serve_if_worker;
