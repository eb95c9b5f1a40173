//! A bit-for-bit conformance harness for GGUF quantisation kernels.

mod backend;
mod formula;
mod job;
mod mistake;
mod source;
