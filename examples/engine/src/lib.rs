//! Stands for an inference engine. Its kernels are checked in `tests/kernels.rs`.

/// The shader that turns Q8_0 blocks into f32.
pub const DEQUANT_Q8_0: &str = include_str!("../kernels/dequant_q8_0.wgsl");
