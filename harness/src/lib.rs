//! A bit-for-bit conformance harness for GGUF quantisation kernels.

mod backend;
mod cache;
mod check;
mod cli;
mod error;
mod formula;
mod job;
mod manifest;
mod mistake;
mod plain;
mod probe;
mod source;

#[doc(hidden)]
pub use cli::main;
pub use error::Error;
