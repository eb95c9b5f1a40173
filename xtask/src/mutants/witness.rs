//! Which jobs a mutant runs in.
//!
//! A shared file is part of a hundred jobs, and a survivor would have to pass them all. These few
//! reach every line of it between them. Leaving a job out can only lower the score.

use std::path::Path;

use anyhow::{Result, bail};
use qconform_reference::Scheme;

/// A job of the built-in kernels, in whichever language.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Witness {
    /// The job's name without its extension.
    pub name: &'static str,
    pub scheme: &'static str,
}

/// A file's name without its extension, its functions (none: all the rest), and `name/scheme` of
/// each job. The job that reaches the most comes first.
const RULES: &[(&str, &[&str], &[&str])] = &[
    ("fields", &["signed_bytes"], &["dequant/q8_0"]),
    ("fields", &["load_u16", "load_f16"], &["dequant/iq2_xs"]),
    ("fields", &["load_u32"], &["dequant/iq3_xxs", "dequant/mxfp4"]),
    ("fields", &["widen_f16"], &["dequant/iq1_m"]),
    ("fields", &["load_u8", "bits", "extract"], &["dequant/iq3_s"]),
    ("fields", &["consecutive"], &["dequant/q2_0", "dequant/q5_0"]),
    ("fields", &["stripe", "unsigned_bytes"], &["dequant/q6_k", "dequant/tq1_0"]),
    ("codebook", &["look_up"], &["dequant/iq4_nl"]),
    ("codebook", &[], &["dequant/iq2_xs"]),
    ("k_scales", &[], &["dequant/q4_k"]),
    ("decode", &[], &["dequant/q2_k", "dequant/q4_0", "dequant/f16"]),
    ("dequant", &[], &["dequant/q4_0", "dequant/f16"]),
    ("get_rows", &[], &["get_rows/q4_0", "get_rows/f16"]),
    ("mat_vec", &[], &["mat_vec/q4_0"]),
    ("mat_vec_q8", &[], &["mat_vec_q8/q4_1", "mat_vec_q8/iq1_s"]),
    ("tile", &[], &["mat_mul/q4_0"]),
    ("mat_mul", &[], &["mat_mul/q4_0"]),
    ("mat_mul_id", &[], &["mat_mul_id/q4_0"]),
    ("narrow", &["narrow_f16", "store_f16"], &["convert_to_f16/f32"]),
    ("narrow", &[], &["convert_to_bf16/f32"]),
    ("convert", &["convert_to_bf16"], &["convert_to_bf16/f16"]),
    ("convert", &[], &["convert_to_f16/bf16"]),
    ("view", &[], &["view_to_f16/q4_0", "view_to_f32/q4_0"]),
    ("scales", &[], &["scales/q5_k", "scales/q5_0", "scales/q8_0"]),
    ("repack", &[], &["repack_transposed/q5_k", "repack/q5_1", "repack/mxfp4", "repack/q6_k"]),
    ("restore", &[], &RESTORES),
    ("planes", &["shuffled", "join", "restore", "low_bytes"], &RESTORES),
    ("planes", &[], &["repack_transposed/q5_k", "repack/q6_k"]),
    ("encode", &["bounds"], &["set_rows/q4_1"]),
    ("encode", &["round_away", "pack_signed", "sum_of"], &["set_rows/q8_1"]),
    ("encode", &["one_if"], &["set_rows/mxfp4"]),
    ("encode", &["quotient"], &["set_rows/q8_k"]),
    ("encode", &["number", "-"], &["set_rows/q4_0", "set_rows_f16_i64/q8_0"]),
    ("encode", &[], &["set_rows/q5_0"]),
    ("assemble", &[], &["set_rows/mxfp4", "set_rows/q5_0"]),
    ("quantize", &[], &["set_rows/q4_0", "quantize/q4_0"]),
    ("cache", &[], &["attention/q4_0", "attention/q8_0"]),
    ("attention", &[], &["attention/q4_0"]),
];

const RESTORES: [&str; 3] = ["restore_transposed/q5_k", "restore/mxfp4", "restore/q6_k"];

/// What [`Witness::op`] can give.
pub(super) const OPS: [&str; 9] = [
    "dequant",
    "get_rows",
    "mat_vec",
    "mat_mul",
    "mat_mul_id",
    "repack",
    "scales",
    "quantize",
    "attention",
];

/// The jobs for a change to `function` in `file`, a path in its language's folder. Never empty.
pub(super) fn witnesses(file: &str, function: &str) -> Result<Vec<Witness>> {
    let stem = &*Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    if let Some(scheme) = Scheme::named(stem) {
        let name = if file.starts_with("encoders/") { "set_rows" } else { "dequant" };
        return Ok(vec![Witness { name, scheme: scheme.name }]);
    }
    let rule = RULES.iter().find(|(file, functions, _)| {
        *file == stem && (functions.is_empty() || functions.contains(&function))
    });
    let Some((_, _, jobs)) = rule else {
        bail!("no job is named for `{function}` in `{stem}`: add a rule to mutants/witness.rs");
    };
    let parts = jobs.iter().filter_map(|job| job.split_once('/'));
    Ok(parts.map(|(name, scheme)| Witness { name, scheme }).collect())
}

impl Witness {
    /// The manifest that defines the job, relative to its language's folder.
    pub fn manifest(self) -> String {
        match self.name.split('_').next() {
            Some("repack" | "restore") => format!("repack/{}.toml", self.scheme),
            Some(file @ ("convert" | "view")) => format!("{file}.toml"),
            Some("set") => "set_rows.toml".to_owned(),
            _ => format!("{}.toml", self.name),
        }
    }

    /// The operation, in which views and conversions count as `dequant`.
    pub fn op(self) -> &'static str {
        match self.name.split('_').next() {
            Some("repack" | "restore") => "repack",
            Some("convert" | "view") => "dequant",
            Some("set") => "quantize",
            _ if self.name == "mat_vec_q8" => "mat_vec",
            _ => self.name,
        }
    }
}
