//! Decoding with vector instructions, chosen at run time.
//!
//! These decoders are written apart from the formulas and are tested against them. Each has one
//! source, which `fearless_simd` compiles for every [`Path`].

pub(crate) mod grids;
pub(crate) mod k_quants;
pub(crate) mod lanes;
pub(crate) mod plain;
pub(crate) mod small;

use fearless_simd::Level;

use crate::Scheme;

/// Decodes on one thread, by the best path of this processor.
///
/// The result is that of [`Scheme::decode`] in every bit, except that a NaN may be another NaN.
///
/// # Panics
///
/// Unless `blocks` is whole blocks and `out` has one place for each of their elements.
pub fn decode(scheme: &Scheme, blocks: &[u8], out: &mut [f32]) {
    Path::best().decode(scheme, blocks, out);
}

/// The paths that this processor can run, the best first and the portable one last.
pub fn paths() -> impl Iterator<Item = Path> {
    let level = Level::new();
    let paths = [
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        level.as_avx512().map(Tokens::Avx512),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        level.as_avx2().map(Tokens::Avx2),
        #[cfg(target_arch = "aarch64")]
        level.as_neon().map(Tokens::Neon),
        Some(Tokens::Portable(fearless_simd::Fallback::new())),
    ];
    paths.into_iter().flatten().map(Path)
}

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Path(pub(crate) Tokens);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tokens {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx512(fearless_simd::Avx512),
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable(fearless_simd::Fallback),
}

impl Path {
    /// The first of [`paths`].
    pub fn best() -> Self {
        paths().next().expect("the portable path runs anywhere")
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Tokens::Avx512(_) => "avx512",
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Tokens::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Tokens::Neon(_) => "neon",
            Tokens::Portable(_) => "portable",
        }
    }

    /// As [`decode`], by this path.
    pub fn decode(self, scheme: &Scheme, blocks: &[u8], out: &mut [f32]) {
        scheme.assert_sizes(blocks, out.len());
        match scheme.fast {
            Some(decoder) => decoder(self, blocks, out),
            None => scheme.decode(blocks, out),
        }
    }
}

/// Decodes whole blocks of one scheme.
pub(crate) type Decoder = fn(Path, &[u8], &mut [f32]);

/// Compiles `$body` once for each path, with `$simd` as its token, and runs that of `$path`.
/// Only code that is inlined into the body gets the path's instructions.
macro_rules! on_path {
    ($path:expr, $simd:ident => $body:expr) => {{
        use fearless_simd::Simd;
        use $crate::fast::Tokens;
        match $path.0 {
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Tokens::Avx512($simd) => $simd.vectorize(
                #[inline(always)]
                move || $body,
            ),
            #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
            Tokens::Avx2($simd) => $simd.vectorize(
                #[inline(always)]
                move || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Tokens::Neon($simd) => $simd.vectorize(
                #[inline(always)]
                move || $body,
            ),
            Tokens::Portable($simd) => $body,
        }
    }};
}
pub(crate) use on_path;

/// The [`Decoder`] that calls a function of this module's children for each block.
macro_rules! each_block {
    ($module:ident::$function:ident) => {
        |path, blocks, out| {
            $crate::fast::on_path!(path, simd => {
                for (block, out) in blocks.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                    $crate::fast::$module::$function(simd, block, out);
                }
            })
        }
    };
}
pub(crate) use each_block;
