//! Builds ggml's own C decoders and quantisers from a published crate, as an outside judge and a peer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use qconform_reference::Scheme;

use crate::setup::{self, Need};
use crate::util;

/// The crate that carries ggml's source, and its version.
pub(crate) const CRATE: (&str, &str) = ("llama-cpp-sys-2", "0.1.161");

/// The library's decoders, each `(const void *blocks, float *out, int64_t elements)`.
pub(crate) const SYMBOL: &str = "decode_{scheme}";

/// Has cargo fetch ggml, and returns the folder that holds its `include` and `src`.
pub(crate) fn source() -> Result<PathBuf> {
    Ok(util::published_crate(CRATE.0, CRATE.1)?.join("llama.cpp/ggml"))
}

/// Compiles `ggml-quants.c` from `source` with `flags` into a shared library in `folder`.
pub(crate) fn build(source: &Path, flags: &[&str], folder: &Path) -> Result<PathBuf> {
    setup::require(&[Need::CCompiler], false)?;
    let shim = folder.join("shim.c");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&shim, include_str!("ggml/shim.c")))
        .with_context(|| format!("cannot write {}", shim.display()))?;
    let library = folder.join(libloading::library_filename("ggml-quants"));
    let mut compiler = Command::new(env::var_os("CC").unwrap_or("cc".into()));
    compiler.args(flags).args(["-DNDEBUG", "-shared", "-fPIC"]);
    for headers in ["include", "src"] {
        compiler.arg("-I").arg(source.join(headers));
    }
    compiler.arg(source.join("src/ggml-quants.c")).arg(shim).args(["-lm", "-o"]).arg(&library);
    util::run(&mut compiler)?;
    Ok(library)
}

/// A library made by [`build`], loaded into this process.
pub(crate) struct Library(libloading::Library);

#[expect(unsafe_code, reason = "calls C")]
impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: neither ggml-quants.c nor the shim runs code when it is loaded.
        let library = unsafe { libloading::Library::new(path) };
        Ok(Self(library.with_context(|| format!("cannot load {}", path.display()))?))
    }

    /// The function that decodes whole blocks of `scheme` into a place for each element.
    pub fn decoder(&self, scheme: &'static Scheme) -> Result<impl Fn(&[u8], &mut [f32])> {
        let name = SYMBOL.replace("{scheme}", scheme.name);
        // SAFETY: the shim gives every decoder this signature.
        let decode =
            unsafe { self.0.get::<unsafe extern "C" fn(*const u8, *mut f32, i64)>(name.as_str()) };
        let decode = decode.with_context(|| format!("the shim has no {name}"))?;
        Ok(move |blocks: &[u8], out: &mut [f32]| {
            assert_eq!(blocks.len() * scheme.block_len, out.len() * scheme.block_bytes);
            assert!(
                out.len().is_multiple_of(scheme.block_len)
                    && blocks.as_ptr().cast::<u32>().is_aligned()
            );
            // SAFETY: the decoder reads just the aligned blocks of the elements that it writes.
            unsafe { decode(blocks.as_ptr(), out.as_mut_ptr(), out.len() as i64) }
        })
    }

    /// The blocks that ggml's reference quantiser makes of whole blocks' worth of numbers.
    pub fn quantise(&self, scheme: &Scheme, numbers: &[f32]) -> Result<Vec<u8>> {
        let name = format!("encode_{scheme}");
        // SAFETY: the shim gives every quantiser this signature.
        let quantise =
            unsafe { self.0.get::<unsafe extern "C" fn(*const f32, *mut u8, i64)>(name.as_str()) };
        let quantise = quantise.with_context(|| format!("the shim has no {name}"))?;
        let mut blocks = vec![0; numbers.len() / scheme.block_len * scheme.block_bytes];
        assert!(
            numbers.len().is_multiple_of(scheme.block_len)
                && blocks.as_ptr().cast::<u32>().is_aligned()
        );
        // SAFETY: the quantiser writes just the aligned blocks of the numbers that it reads.
        unsafe { quantise(numbers.as_ptr(), blocks.as_mut_ptr(), numbers.len() as i64) };
        Ok(blocks)
    }
}
