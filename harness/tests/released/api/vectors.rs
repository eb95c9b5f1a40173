//! The released items of `qconform_vectors`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::atomic::AtomicBool;

use qconform_reference::{Output, Scheme};
use qconform_vectors::*;

use super::traits::*;

fn signatures() {
    let _: fn(&'static Scheme, Reach) -> Coverage = Coverage::new;
    let _: fn(Coverage, Output) -> Coverage = Coverage::with_output;
    let _: fn(&mut Coverage, &[u8], Seen) = Coverage::observe;
    let _: fn(&mut Coverage, &Coverage) = Coverage::merge;
    let _: fn(&Coverage) -> Vec<FamilyCoverage> = Coverage::summary;
    implements!(Coverage: Auto + Clone);
    const _: u64 = DEFAULT_SEED;
    some_fields!(FamilyCoverage { family: &'static str, seen: u64, total: u64 });
    implements!(FamilyCoverage: Auto + Debug + Clone + Copy + PartialEq + Eq + Serialize);
    const _: u32 = GENERATOR_VERSION;
    plain_variants!(Profile: Quick, Default, Exhaustive);
    const _: [Profile; 3] = Profile::ALL;
    let _: fn(Profile) -> &'static str = Profile::name;
    implements!(Profile: Auto + Debug + Clone + Copy + Default + PartialEq + Eq + Hash + Serialize + DeserializeOwned + Display + FromStr);
    plain_variants!(Reach: Elements, Groups, Bytes);
    implements!(Reach: Auto + Debug + Clone + Copy + PartialEq + Eq);
    let _: fn(usize) -> Seen = Seen::Element;
    let _ = |value: Seen| match value {
        Seen::All | Seen::Element(..) => {}
    };
    implements!(Seen: Auto + Debug + Clone + Copy + PartialEq + Eq);
    let _: fn(&Suite) -> &'static str = Suite::name;
    let _: fn(&Suite) -> SuiteKind = Suite::kind;
    let _: fn(&Suite) -> u64 = Suite::len;
    let _: fn(&Suite) -> bool = Suite::is_empty;
    let _: fn(&Suite, u64, &mut [u8]) = Suite::fill;
    let _: fn(&Suite, Range<u64>) -> Vec<u8> = Suite::blocks;
    implements!(Suite: Send + Sync + Unpin + Clone + Debug);
    plain_variants!(SuiteKind: Positions, Extremes, Random, Scales, Inexact, Undefined, Exhaustive);
    implements!(SuiteKind: Auto + Debug + Clone + Copy + PartialEq + Eq + Hash);
    some_fields!(export::CoverageEntry { family: String, seen: u64, total: u64 });
    implements!(export::CoverageEntry: Auto + Debug + Clone + PartialEq + Eq + Serialize + DeserializeOwned);
    let _: fn(PathBuf, std::io::Error) -> export::ExportError = export::ExportError::Write;
    let _: fn(u64) -> export::ExportError = export::ExportError::TooLarge;
    let _ = |value: export::ExportError| match value {
        export::ExportError::Write(..)
        | export::ExportError::TooLarge(..)
        | export::ExportError::Interrupted => {}
        _ => {}
    };
    implements!(export::ExportError: Send + Sync + Unpin + Debug + std::error::Error + Display);
    const _: u32 = export::FORMAT;
    some_fields!(export::FileEntry { file: String, bytes: u64, sha256: String });
    implements!(export::FileEntry: Auto + Debug + Clone + PartialEq + Eq + Serialize + DeserializeOwned);
    some_fields!(export::Index { format: u32, generator: u32, profile: Profile, seed: u64, schemes: Vec<export::SchemeEntry> });
    implements!(export::Index: Auto + Debug + Clone + PartialEq + Eq + Serialize + DeserializeOwned);
    some_fields!(export::SchemeEntry { scheme: String, ggml_id: u32, block_len: usize, block_bytes: usize, blocks: u64, input: export::FileEntry, expected: export::FileEntry, suites: Vec<export::SuiteEntry>, coverage: Vec<export::CoverageEntry> });
    implements!(export::SchemeEntry: Auto + Debug + Clone + PartialEq + Eq + Serialize + DeserializeOwned);
    some_fields!(export::SuiteEntry { name: String, first: u64, blocks: u64 });
    implements!(export::SuiteEntry: Auto + Debug + Clone + PartialEq + Eq + Serialize + DeserializeOwned);
    let _: fn(
        &Path,
        &[&'static Scheme],
        Profile,
        u64,
        &AtomicBool,
    ) -> Result<export::Index, export::ExportError> = export::write;
    let _: fn(&'static Scheme) -> Suite = fixed;
    some_fields!(gguf::Census { scales: u64, subnormal: u64, non_finite: u64 });
    implements!(gguf::Census: Auto + Debug + Clone + Copy + Default + PartialEq + Eq);
    implements!(gguf::GgufError: Send + Sync + Unpin + Debug + std::error::Error + Display);
    let _: fn(&Path) -> Result<gguf::Model, gguf::GgufError> = gguf::Model::open;
    let _: fn(&gguf::Model) -> &[gguf::Tensor] = gguf::Model::tensors;
    let _: fn(&gguf::Model, &gguf::Tensor, Range<u64>) -> Result<Vec<u8>, gguf::GgufError> =
        gguf::Model::read;
    let _: fn(&gguf::Model, &gguf::Tensor) -> Result<gguf::Census, gguf::GgufError> =
        gguf::Model::scale_census;
    implements!(gguf::Model: Auto + Debug + Clone);
    some_fields!(gguf::Tensor { name: String, dims: Vec<u64>, type_name: String, scheme: Option<&'static Scheme>, cols: u64, rows: u64, blocks: u64 });
    implements!(gguf::Tensor: Auto + Debug + Clone);
    let _: fn(&'static Scheme, &mut [u8]) = make_f16_exact;
    all_fields!(matvec::Request { scheme: &'static Scheme, seed: u64, index: u64, style: matvec::Style, cols: usize, rows: usize, batches: usize, f16_x: bool, f16_arithmetic: bool });
    implements!(matvec::Request: Auto + Debug + Clone + Copy);
    plain_variants!(matvec::Style: Dense, Subnormal, SameSign, Wide);
    const _: [matvec::Style; 4] = matvec::Style::ALL;
    implements!(matvec::Style: Auto + Debug + Clone + Copy + PartialEq + Eq + Hash);
    let _: fn(&matvec::Request, &mut [u8]) -> Vec<f32> = matvec::make_exact;
    let _: fn(&'static Scheme, Profile, u64) -> Vec<Suite> = suites;
    let _: fn(&'static Scheme, u64) -> Suite = varied;
}
