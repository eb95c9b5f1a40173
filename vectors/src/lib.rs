//! Seeded blocks, suites and coverage for GGUF quantisation schemes.
