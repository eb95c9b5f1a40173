//! GGUF quantisation kernels in WGSL, GLSL and OpenCL C, with their manifests.
