//! The released items of `qconform_reference`.

use std::ops::{Range, RangeInclusive};

use qconform_reference::*;

use super::traits::*;

fn signatures<'a>(_: &'a ()) {
    plain_variants!(Deviation: ZeroSign, F32Flush, Rounding, OutputRounding, OutputFlush, F16Flush);
    const _: [Deviation; 6] = Deviation::ALL;
    let _: fn(&str) -> Option<Deviation> = Deviation::named;
    let _: fn(Deviation) -> &'static str = Deviation::name;
    implements!(Deviations: From<Deviation>);
    implements!(Deviations: FromIterator<Deviation>);
    implements!(Deviation: Auto + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash);
    const _: Deviations = Deviations::NONE;
    const _: Deviations = Deviations::ALL;
    let _: fn(Deviations, Deviation) -> Deviations = Deviations::with;
    let _: fn(Deviations, Deviation) -> Deviations = Deviations::without;
    let _: fn(Deviations, Deviation) -> bool = Deviations::contains;
    let _: fn(Deviations, Deviations) -> bool = Deviations::is_subset;
    implements!(Deviations: Auto + Clone + Copy + Default + PartialEq + Eq + PartialOrd + Ord + Hash + From<Deviation> + FromIterator<Deviation> + Debug);
    all_fields!(Field { name: &'static str, offset: usize, size: usize });
    let _: fn(&Field) -> Range<usize> = Field::bytes;
    implements!(Field: Auto + Clone + Copy + Debug + PartialEq + Eq);
    let _: fn(Deviations) -> Finding = Finding::Deviates;
    let _ = |value: Finding| match value {
        Finding::Exact | Finding::Unjudged | Finding::Deviates(..) | Finding::Wrong => {}
    };
    implements!(Finding: Auto + Clone + Copy + Debug + PartialEq + Eq + Hash);
    plain_variants!(Output: F32, F16, Bf16, I32);
    const _: [Output; 4] = Output::ALL;
    let _: fn(&str) -> Option<Output> = Output::named;
    let _: fn(Output) -> &'static str = Output::name;
    let _: fn(Output) -> usize = Output::bytes;
    let _: fn(Output, &[u8], usize) -> u32 = Output::read;
    let _: fn(Output, u32) -> f64 = Output::to_f64;
    let _: fn(Output, f64) -> u32 = Output::nearest;
    implements!(Output: Auto + Clone + Copy + Debug + Default + PartialEq + Eq + Hash);
    let _: fn(ScaleFormat) -> Role = Role::Scale;
    let _ = |value: Role| match value {
        Role::Scale(..)
        | Role::SubScale
        | Role::Code
        | Role::Entry
        | Role::Sign
        | Role::Derived => {}
    };
    implements!(Role: Auto + Clone + Copy + Debug + PartialEq + Eq + Hash);
    plain_variants!(ScaleClass: Zero, Subnormal, Normal, Undefined);
    implements!(ScaleClass: Auto + Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Hash);
    plain_variants!(ScaleFormat: F16, Bf16, F32, BoundedF32, E8m0, Ue4m3);
    let _: fn(ScaleFormat) -> &'static str = ScaleFormat::name;
    let _: fn(ScaleFormat, u32) -> f64 = ScaleFormat::number;
    let _: fn(ScaleFormat, u32) -> ScaleClass = ScaleFormat::class;
    implements!(ScaleFormat: Auto + Clone + Copy + Debug + PartialEq + Eq + Hash);
    some_fields!(Scheme { name: &'static str, ggml_id: u32, block_len: usize, block_bytes: usize, fields: &'static [Field] });
    let _: fn(&str) -> Option<&'static Scheme> = Scheme::named;
    let _: fn(u32) -> Option<&'static Scheme> = Scheme::with_ggml_id;
    let _: fn(&Scheme) -> bool = Scheme::is_quantised;
    let _: fn(&Scheme, &str) -> Option<&'static Field> = Scheme::field;
    let _: fn(&Scheme) -> &[Value] = Scheme::values;
    let _: fn(&Scheme, usize) -> &[usize] = Scheme::depends;
    let _: fn(&Scheme, &[u8], usize) -> f32 = Scheme::element;
    let _: fn(&Scheme, &[u8], usize) -> String = Scheme::explain;
    let _: fn(&Scheme, usize) -> String = Scheme::notation;
    let _: fn(&Scheme, &[u8], &mut [f32]) = Scheme::decode;
    let _: fn(&Scheme, &mut [u8]) = Scheme::derive;
    let _: fn(&Scheme) -> Option<&'static str> = Scheme::codebook;
    let _: fn(&Scheme) -> Option<RangeInclusive<i32>> = Scheme::window;
    let _: fn(&Scheme) -> u32 = Scheme::max_weight;
    let _: fn(&Scheme) -> Option<usize> = Scheme::group_len;
    let _: fn(&Scheme, &[u8]) -> bool = Scheme::is_judged;
    implements!(Scheme: Auto + Debug + Display + PartialEq + Eq + Hash);
    some_fields!(Value { name: String, family: &'static str, index: Option<usize>, role: Role, bits: Vec<Range<usize>> });
    let _: fn(&Value) -> usize = Value::width;
    let _: fn(&Value, &[u8]) -> u32 = Value::get;
    let _: fn(&Value, &mut [u8], u32) = Value::set;
    let _: fn(&Value, u32) -> f64 = Value::number;
    let _: fn(&Value) -> Option<ScaleFormat> = Value::scale_format;
    implements!(Value: Auto + Clone + Debug + PartialEq);
    let _: fn() -> fast::Path = fast::Path::best;
    let _: fn(fast::Path) -> &'static str = fast::Path::name;
    let _: fn(fast::Path, &Scheme, &[u8], &mut [f32]) = fast::Path::decode;
    implements!(fast::Path: Auto + Clone + Copy + Debug);
    let _: fn(&Scheme, &[u8], &mut [f32]) = fast::decode;
    let _: fn(&'a Scheme, &'a [f32], Output) -> judge::Dot<'a> = judge::Dot::new;
    let _: fn(&mut judge::Dot<'a>, &[u8], u32) -> (u32, Finding) = judge::Dot::judge;
    implements!(judge::Dot: Auto);
    plain_variants!(judge::Part: Scale, Min);
    implements!(judge::Part: Auto + Clone + Copy + Debug + PartialEq + Eq + Hash);
    all_fields!(judge::Tally { zero_signs: u64, unjudged: u64 });
    implements!(judge::Tally: Auto + Clone + Copy + Debug + Default + PartialEq + Eq);
    let _: fn(&Scheme, &[u8], usize, Output, u32) -> Finding = judge::element;
    let _: fn(&Scheme, &[u8], usize, usize, Output) -> bool = judge::element_shows;
    let _: fn(&Scheme, &[u8], usize, Output, u32, Deviations) -> Finding = judge::element_within;
    let _: fn(&Scheme, &[u8], usize, Output) -> u32 = judge::expected;
    let _: fn(&Scheme, &[u8], usize, judge::Part, Output, u32) -> (u32, Finding) = judge::group;
    let _: fn(&Scheme, &[u8], usize, usize, Output) -> bool = judge::group_shows;
    let _: fn(usize, (&[u8], usize), (&mut [u8], usize)) = layout::copy_strided;
    let _: fn(&[u8], usize, usize) -> Vec<u8> = layout::shuffle;
    let _: fn(&[u8], usize, usize) -> Vec<u8> = layout::transpose;
    let _: fn(&[u8], usize, usize) -> Vec<u8> = layout::unshuffle;
    let _: fn(&[u8], usize, usize) -> Vec<u8> = layout::untranspose;
    let _: fn() -> &'static [&'static Scheme] = schemes;
    let _: fn(&str) -> Option<&'static [u8]> = table;
    const _: Deviations = Deviations::NONE.with(Deviation::ZeroSign).without(Deviation::Rounding);
    const _: bool = Deviations::ALL.contains(Deviation::ZeroSign);
    const _: bool = Deviations::NONE.is_subset(Deviations::ALL);
    const _: Range<usize> = Field { name: "d", offset: 0, size: 2 }.bytes();
}

fn generic_signatures(
    scheme: &Scheme,
    bytes: &[u8],
    mut differs: impl FnMut(usize, u32, u32, Finding),
) -> (
    impl Iterator<Item = Deviation>,
    impl Iterator<Item = fast::Path>,
    impl Iterator<Item = &'static str> + Clone,
) {
    let () = judge::blocks(scheme, bytes, Output::F32, bytes, &mut differs);
    let _: judge::Tally = judge::tally(scheme, bytes, Output::F32, bytes, differs);
    (Deviations::ALL.iter(), fast::paths(), table_names())
}
