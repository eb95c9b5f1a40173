//! The check of ggml's `test-backend-ops`, to score on the same mutants: uniform floats in [-1, 1]
//! go through ggml's quantiser, and the normalised mean squared error must be at most 1e-7.

use std::ffi::c_int;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libloading::Library;
use qconform_reference::{Output, Scheme, schemes};
use qconform_reports::{JobResult, Verdict};
use xxhash_rust::xxh3::xxh3_64;

use super::witness::Witness;
use crate::ggml;

const COLS: usize = 256;
const ROWS: usize = 48;
const MAX_ERROR: f64 = 1e-7;
const GGUF_ALIGNMENT: usize = 32;
/// The schemes that this release of ggml cannot turn floats into.
const WITHOUT_QUANTISER: [&str; 2] = ["i32", "f8_e4m3"];

/// Whether the job is a dequantiser of a type that floats can be turned into.
pub(super) fn applies(job: Witness) -> bool {
    job.name == "dequant" && !WITHOUT_QUANTISER.contains(&job.scheme)
}

/// What ggml would make of a job run on the [`model`]. It too notices writes behind a tensor.
pub(super) fn verdict(result: &JobResult) -> Verdict {
    let close = result.squared_error.is_some_and(|error| error <= MAX_ERROR);
    match result.verdict {
        Verdict::Wrong | Verdict::Flaky if close && result.violations.is_empty() => {
            Verdict::Permitted
        }
        verdict => verdict,
    }
}

/// A GGUF file with one tensor of each scheme. `given` is such a file, or ggml's library.
pub(super) fn model(given: Option<&Path>, out: &Path) -> Result<PathBuf> {
    let path = out.join("ggml.gguf");
    let library = match given {
        Some(file) if file.extension().is_some_and(|end| end == "gguf") => return Ok(file.into()),
        Some(library) => std::path::absolute(library)?,
        None if path.exists() => return Ok(path),
        None => ggml::build(&ggml::source()?, &["-O2"], &out.join("ggml"))?,
    };
    let tensors = quantise_all(&library).with_context(|| format!("in {}", library.display()))?;
    qconform_reports::write_atomic(&path, &gguf(&tensors))?;
    Ok(path)
}

#[expect(unsafe_code, reason = "calls C")]
fn quantise_all(library: &Path) -> Result<Vec<(&'static Scheme, Vec<u8>)>> {
    type Init = unsafe extern "C" fn(c_int);
    type Unweighted = unsafe extern "C" fn(*const f32, *mut u32, i64);
    type Weighted = unsafe extern "C" fn(*const f32, *mut u32, i64, i64, *const f32) -> usize;

    let uniform = |n: usize| (xxh3_64(&(n as u64).to_le_bytes()) >> 40) as f32 / 8_388_608.0 - 1.0;
    let floats: Vec<f32> = (0..COLS * ROWS).map(uniform).collect();
    let weights = [1.0; COLS];
    // SAFETY: ggml-quants.c runs no code when it is loaded.
    let library = unsafe { Library::new(library) }?;
    let mut tensors = Vec::new();
    // This ggml has no quantiser for these.
    for &scheme in schemes().iter().filter(|scheme| !WITHOUT_QUANTISER.contains(&scheme.name)) {
        if let Some(plain) = Output::named(scheme.name) {
            let bytes =
                |&x: &f32| plain.nearest(x.into()).to_le_bytes().into_iter().take(plain.bytes());
            tensors.push((scheme, floats.iter().flat_map(bytes).collect()));
            continue;
        }
        let name = scheme.name.replace("_k", "_K");
        let init = match scheme.name {
            "iq3_xxs" => Some(("iq3xs_init_impl", 256)),
            "iq3_s" => Some(("iq3xs_init_impl", 512)),
            "iq1_s" | "iq1_m" | "iq2_xxs" | "iq2_xs" | "iq2_s" => {
                Some(("iq2xs_init_impl", scheme.ggml_id.cast_signed()))
            }
            _ => None,
        };
        // Words, because ggml's blocks want their alignment.
        let mut words = vec![0; floats.len() / scheme.block_len * scheme.block_bytes / 4];
        let (from, to) = (floats.as_ptr(), words.as_mut_ptr());
        // SAFETY: the signatures are those of ggml-quants.h. `words` holds the blocks of `floats`,
        // and there is a weight for each column.
        unsafe {
            if let Some((symbol, argument)) = init {
                library.get::<Init>(symbol)?(argument);
            }
            // Some schemes have only a quantiser that takes weights, and ggml's test gives it ones.
            match library.get::<Unweighted>(format!("quantize_row_{name}_ref").as_str()) {
                Ok(quantise) => quantise(from, to, floats.len() as i64),
                Err(_) => {
                    let quantise = library.get::<Weighted>(format!("quantize_{name}").as_str())?;
                    quantise(from, to, ROWS as i64, COLS as i64, weights.as_ptr());
                }
            }
        }
        tensors.push((scheme, words.into_iter().flat_map(u32::to_ne_bytes).collect()));
    }
    Ok(tensors)
}

/// A version 3 file with no metadata, each tensor named after its scheme.
fn gguf(tensors: &[(&Scheme, Vec<u8>)]) -> Vec<u8> {
    let long = |n: usize| (n as u64).to_le_bytes();
    let mut file = [&b"GGUF"[..], &3_u32.to_le_bytes(), &long(tensors.len()), &long(0)].concat();
    let mut data = Vec::new();
    for (scheme, blocks) in tensors {
        file.extend(long(scheme.name.len()));
        file.extend(scheme.name.bytes());
        file.extend(2_u32.to_le_bytes());
        file.extend([long(COLS), long(ROWS)].concat());
        file.extend(scheme.ggml_id.to_le_bytes());
        file.extend(long(data.len()));
        data.extend(blocks);
        data.resize(data.len().next_multiple_of(GGUF_ALIGNMENT), 0);
    }
    file.resize(file.len().next_multiple_of(GGUF_ALIGNMENT), 0);
    [file, data].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_error_passes_unless_memory_was_damaged() {
        let wrong = |error, violations: &[&str]| {
            verdict(&JobResult {
                verdict: Verdict::Wrong,
                squared_error: Some(error),
                violations: violations.iter().map(|&text| text.to_owned()).collect(),
                ..JobResult::default()
            })
        };
        assert!(wrong(1e-7, &[]).passes());
        assert!(wrong(2e-7, &[]).fails());
        assert!(wrong(0.0, &["a write behind dst"]).fails());
    }
}
