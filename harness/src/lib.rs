//! A bit-for-bit conformance harness for GGUF quantisation kernels.
