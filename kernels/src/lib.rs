//! GGUF quantisation kernels in WGSL, GLSL, OpenCL C and CUDA, with their manifests.

/// Every kernel source and manifest as `(path, text)`, sorted by path.
///
/// Paths are relative, use `/`, and start with `wgsl/`, `glsl/`, `opencl/` or `cuda/`. Written out under one
/// folder, the files are ready for `qconform run`.
///
/// ```
/// let files = qconform_kernels::files();
/// assert!(files.iter().any(|(path, text)| *path == "wgsl/schemes/q4_0.wgsl" && text.contains("fn codes")));
/// ```
pub fn files() -> &'static [(&'static str, &'static str)] {
    include!(concat!(env!("OUT_DIR"), "/files.rs"))
}
