//! The GGUF reader, on sound files and on damaged ones.

mod common;

use std::fs;

use common::{Gguf, string};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qconform_reference::Scheme;
use qconform_vectors::gguf::Model;
use tempfile::TempDir;

const F16: u32 = 1;
const Q4_0: u32 = 2;
const MXFP4: u32 = 39;
/// 64 elements in 18 bytes, and something else in a fork.
const Q2_0: u32 = 42;

fn counting(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|i| i as u8).collect()
}

fn array(kind: u32, count: u64, items: &[u8]) -> Vec<u8> {
    [&kind.to_le_bytes()[..], &count.to_le_bytes(), items].concat()
}

fn sample(file: Gguf) -> Gguf {
    file.entry("general.name", 8, &string("sample"))
        .entry("tokens", 9, &array(8, 2, &[string("a"), string("bc")].concat()))
        .entry("nested", 9, &array(9, 1, &array(2, 3, &[0; 6])))
        .tensor("odd", &[32, 3], MXFP4, &counting(51))
        .tensor("weights", &[64, 2, 3], Q4_0, &counting(216))
}

/// Writes the files and opens the first.
fn open_among(files: &[(&str, Vec<u8>)]) -> (TempDir, Result<Model, String>) {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let model = Model::open(&folder.path().join(files[0].0)).map_err(|error| error.to_string());
    (folder, model)
}

fn open(bytes: Vec<u8>) -> (TempDir, Result<Model, String>) {
    open_among(&[("m.gguf", bytes)])
}

#[track_caller]
fn check_refused(files: &[(&str, Vec<u8>)], cause: &str) {
    let message = open_among(files).1.unwrap_err();
    assert!(message.contains(".gguf: ") && message.contains(cause), "{message}");
}

#[test]
fn tensors_are_found_in_both_versions_at_any_alignment() {
    for (version, alignment) in [(2, 32), (3, 1), (3, 8), (3, 24), (3, 65_536)] {
        let mut file = sample(Gguf::new().aligned(alignment));
        file.version = version;
        let (_folder, model) = open(file.bytes());
        let model = model.unwrap();
        let [odd, weights] = model.tensors() else { panic!("two tensors") };
        assert_eq!(model.read(odd, 0..3).unwrap(), counting(51));
        assert_eq!((weights.type_name.as_str(), &weights.dims[..]), ("q4_0", &[64, 2, 3][..]));
        assert_eq!((weights.cols, weights.rows, weights.blocks), (64, 6, 12));
        assert_eq!(model.read(weights, 5..7).unwrap(), counting(216)[90..126]);
    }
}

#[test]
fn empty_tensors_and_other_types_are_listed_without_blocks() {
    let file = Gguf::new().tensor("a", &[32, 0], Q4_0, &[]).tensor("b", &[2], 28, &[0; 16]);
    let (_folder, model) = open(file.tensor("c", &[5], 77, &[0; 3]).bytes());
    let model = model.unwrap();
    let found: Vec<_> = model.tensors().iter().map(|t| (t.type_name.as_str(), t.blocks)).collect();
    assert_eq!(found, [("q4_0", 0), ("f64", 0), ("type 77", 0)]);
}

#[test]
fn the_census_counts_subnormal_and_non_finite_scales() {
    let halves = [0, 0x8000, 0x0001, 0x83ff, 0x0400, 0x7bff, 0x7c00, 0xfe01];
    let singles = [0, 1 << 31, 1, 0x807f_ffff, 1 << 23, 0x7f7f_ffff, 0x7f80_0000, u32::MAX];
    for (name, raws, expected) in [
        ("q4_0", halves, (8, 2, 2)),
        ("iq1_m", halves, (8, 2, 2)),
        ("f16", halves, (8, 2, 2)),
        ("bf16", singles.map(|raw| raw >> 16), (8, 1, 2)),
        ("f32", singles, (8, 2, 2)),
        ("q8_k", singles, (8, 2, 2)),
        ("i32", singles, (0, 0, 0)),
        ("mxfp4", [0, 1, 2, 127, 251, 252, 254, 255], (8, 2, 1)),
        // Each block's three other scales are zero.
        ("nvfp4", [0, 1, 7, 8, 0x7e, 0x7f, 0x81, 0xff], (32, 2, 2)),
    ] {
        let scheme = Scheme::named(name).unwrap();
        let mut blocks = vec![0; raws.len() * scheme.block_bytes];
        for (block, raw) in blocks.chunks_mut(scheme.block_bytes).zip(raws) {
            scheme.values()[0].set(block, raw);
        }
        let dims = [scheme.block_len as u64, raws.len() as u64];
        let (_folder, model) =
            open(Gguf::new().tensor("t", &dims, scheme.ggml_id, &blocks).bytes());
        let model = model.unwrap();
        let census = model.scale_census(&model.tensors()[0]).unwrap();
        assert_eq!((census.scales, census.subnormal, census.non_finite), expected, "{name}");
    }
}

#[test]
fn a_wrong_file_is_refused_with_the_cause() {
    let versioned = |version| {
        let mut file = Gguf::new();
        file.version = version;
        file.bytes()
    };
    let patched = |at: usize, number: u64| {
        let mut bytes = sample(Gguf::new()).bytes();
        bytes[at..at + 8].copy_from_slice(&number.to_le_bytes());
        bytes
    };
    let entry = |key, kind, value: &[u8]| Gguf::new().entry(key, kind, value).bytes();
    let record =
        |name, dims: &[u64], offset| sample(Gguf::new()).record(name, dims, Q4_0, offset).bytes();
    let deep = (0..9).fold(array(0, 0, &[]), |inner, _| array(9, 1, &inner));
    for (bytes, cause) in [
        (b"version https://git-lfs".to_vec(), "starts with \"vers\""),
        (vec![], "ends at byte 0"),
        (versioned(1), "version 1 is not supported"),
        (versioned(4), "version 4 is not supported"),
        (versioned(3u32.swap_bytes()), "big-endian"),
        (patched(8, u64::MAX), "the tensor count is 18446744073709551615, over the limit"),
        (patched(16, 1 << 40), "the metadata count"),
        (patched(24, 1 << 40), "the key's length"),
        (entry("", 0, &[0]), "the key is empty"),
        (entry("k", 13, &[0]), "unknown value type 13"),
        (entry("k", 8, &u64::MAX.to_le_bytes()), "metadata \"k\" needs"),
        (entry("k", 9, &array(12, u64::MAX, &[])), "metadata \"k\" needs"),
        (entry("k", 9, &array(8, 1 << 40, &[])), "the number of strings and arrays"),
        (entry("k", 9, &deep), "the nesting of arrays"),
        (entry("general.alignment", 4, &[0; 4]), "the alignment must be"),
        (entry("general.alignment", 6, &[1; 4]), "expected an integer"),
        (Gguf::new().aligned(8).aligned(16).bytes(), "appears twice"),
        (record("odd", &[0], 0), "two tensors named \"odd\""),
        (record("t", &[33], 0), "not a whole number of q4_0 blocks"),
        (record("t", &[32], 7), "not a multiple of the alignment"),
        (record("t", &[32], 96), "overlap"),
        (record("t", &[32; 9], 0), "the rank is 9"),
        (record("t", &[1 << 40, 1 << 40], 0), "overflows"),
        (record("\x1b[2J", &[1 << 40], 0), "the data of tensor \"\\u{1b}[2J\" needs"),
    ] {
        check_refused(&[("m.gguf", bytes)], cause);
    }
}

#[test]
fn every_truncation_is_refused() {
    let bytes = sample(Gguf::new()).bytes();
    for len in 0..bytes.len() {
        check_refused(&[("m.gguf", bytes[..len].to_vec())], "truncated");
    }
}

#[test]
fn a_file_cut_short_after_opening_is_an_error() {
    let (folder, model) = open(sample(Gguf::new()).bytes());
    let model = model.unwrap();
    fs::write(folder.path().join("m.gguf"), b"GGUF").unwrap();
    let error = model.read(&model.tensors()[1], 0..1).unwrap_err();
    assert!(error.to_string().contains("truncated since"), "{error}");
}

fn part(no: u16, tensor: &str) -> Vec<u8> {
    Gguf::new().part(no, 2, 2).tensor(tensor, &[1], F16, &[no as u8, 0x3c]).bytes()
}

const FIRST: &str = "m-00001-of-00002.gguf";
const SECOND: &str = "m-00002-of-00002.gguf";

#[test]
fn any_part_opens_a_split_model() {
    let mut parts = [(FIRST, part(0, "a")), (SECOND, part(1, "b"))];
    for _ in 0..2 {
        let (_folder, model) = open_among(&parts);
        let model = model.unwrap();
        let data: Vec<_> = model.tensors().iter().map(|t| model.read(t, 0..1).unwrap()).collect();
        assert_eq!(data, [[0, 0x3c], [1, 0x3c]]);
        parts.reverse();
    }
}

#[test]
fn a_merged_model_is_not_taken_for_a_part() {
    let (_folder, model) = open(sample(Gguf::new().part(0, 0, 2)).bytes());
    assert_eq!(model.unwrap().tensors().len(), 2);
}

#[test]
fn parts_that_do_not_belong_together_are_refused() {
    let with_second = |bytes| [(FIRST, part(0, "a")), (SECOND, bytes)];
    check_refused(&[(FIRST, part(0, "a"))], "part 2 of 2 of the split model is missing");
    check_refused(&[("m.gguf", part(0, "a"))], "must end in -00001-of-00002.gguf");
    check_refused(&with_second(part(0, "b")), "not those of part 2");
    check_refused(&with_second(part(1, "a")), "two tensors named \"a\"");
    check_refused(&with_second(Gguf::new().part(1, 2, 2).bytes()), "the parts hold 1");
}

/// A file padded as the tools do it, which states `stated` whatever its real alignment is.
fn padded(stated: Option<u32>, real: usize, file: impl Fn(Gguf) -> Gguf) -> Vec<u8> {
    let mut start = Gguf::new();
    start.alignment = real;
    if let Some(stated) = stated {
        start = start.entry("general.alignment", 4, &stated.to_le_bytes());
    }
    let mut bytes = file(start).bytes();
    bytes.resize(bytes.len().next_multiple_of(real), 0);
    bytes
}

#[test]
fn parts_are_read_at_the_alignment_that_they_were_written_with() {
    // The Python package pads all parts as the first one states, and gguf-split pads them to 32.
    for (stated, real) in [(64, 64), (64, 32), (4096, 4096), (4096, 32), (8, 8), (8, 32)] {
        // The names' length moves the end of the header through every remainder.
        for (letters, blocks) in (1..=64).zip((1..=5).cycle()) {
            let data = &counting(1 + 18 * blocks)[1..];
            let part = |no: u16, count, stated| {
                padded(stated, real, |file| {
                    let (name, dims) = (no.to_string().repeat(letters), [32, blocks as u64]);
                    let file = file.part(no, count, 4).tensor(&name, &dims, Q4_0, data);
                    file.tensor(&format!("last {no}"), &dims, Q4_0, data)
                })
            };
            let split = [(SECOND, part(1, 2, None)), (FIRST, part(0, 2, Some(stated)))];
            let merged = [("m.gguf", part(0, 0, Some(stated)))];
            for files in [&split[..], &merged] {
                let (_folder, model) = open_among(files);
                let model = model.unwrap();
                for tensor in model.tensors() {
                    let found = model.read(tensor, 0..tensor.blocks).unwrap();
                    assert_eq!(found, data, "{stated}, {real}: {}", tensor.name);
                }
            }
        }
    }
}

#[test]
fn a_part_whose_length_shows_no_alignment_is_refused() {
    let part = |no, stated| {
        padded(stated, 256, |file| file.part(no, 2, 2).tensor(&no.to_string(), &[1], F16, &[1; 2]))
    };
    let second = [part(1, None), vec![0; 1000]].concat();
    check_refused(&[(FIRST, part(0, Some(256))), (SECOND, second)], "states no alignment");
}

fn types(model: &Model) -> Vec<&str> {
    model.tensors().iter().map(|tensor| tensor.type_name.as_str()).collect()
}

#[test]
fn a_type_id_that_a_fork_reuses_is_unknown_and_the_other_tensors_are_read() {
    const UNKNOWN: &str = "type 42, sized unlike q2_0";
    // As Q2_0, 16 rows of 512 elements take 2,304 bytes.
    for (cols, bytes, expected) in
        [(512, 2304, "q2_0"), (512, 2176, UNKNOWN), (512, 3584, UNKNOWN), (32, 160, UNKNOWN)]
    {
        let theirs = |file: Gguf| file.tensor("t", &[cols, 16], Q2_0, &vec![7; bytes]);
        let ours = |file: Gguf| file.tensor("b", &[64], Q4_0, &counting(36));
        for (file, index) in [(ours(theirs(Gguf::new())), 0), (theirs(ours(Gguf::new())), 1)] {
            let (_folder, model) = open(file.bytes());
            let model = model.unwrap();
            let tensor = &model.tensors()[index];
            assert_eq!(tensor.type_name, expected, "{cols}, {bytes}, {index}");
            assert_eq!(tensor.scheme.is_some(), expected == "q2_0");
            assert_eq!(model.read(&model.tensors()[1 - index], 0..2).unwrap(), counting(36));
        }
    }
}

#[test]
fn one_tensor_of_a_reused_type_gives_away_those_that_fit_by_chance() {
    let first = Gguf::new().part(0, 2, 3).tensor("small", &[64], Q2_0, &[7; 32]);
    let second = Gguf::new().part(1, 2, 3).tensor("large", &[512, 16], Q2_0, &[7; 2176]);
    let second = second.tensor("b", &[32], Q4_0, &[0; 18]);
    let (_folder, model) = open_among(&[(FIRST, first.bytes()), (SECOND, second.bytes())]);
    let model = model.unwrap();
    assert!(types(&model)[..2].iter().all(|name| name.starts_with("type 42")), "{model:?}");
}

#[test]
fn a_file_that_is_cut_or_extended_is_not_taken_for_a_forks() {
    let tensor = |file: Gguf, name| file.tensor(name, &[512, 16], Q2_0, &[7; 2304]);
    let bytes = tensor(tensor(Gguf::new(), "a"), "b").bytes();
    check_refused(&[("m.gguf", bytes[..bytes.len() - 128].to_vec())], "truncated");
    assert_eq!(types(&open([bytes, vec![1; 128]].concat()).1.unwrap()), ["q2_0"; 2]);
    let alone = tensor(Gguf::new(), "a").bytes();
    check_refused(&[("m.gguf", alone[..alone.len() - 100].to_vec())], "truncated");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_refused_or_wholly_readable(
        damage in prop::collection::vec((0..320usize, prop_oneof![Just(0), Just(255), any::<u8>()], 1..9usize), 1..4),
    ) {
        let mut bytes = sample(Gguf::new().aligned(8)).bytes();
        for (at, byte, run) in damage {
            bytes[at..at + run].fill(byte);
        }
        let (_folder, model) = open(bytes);
        match model {
            Err(message) => prop_assert!(message.contains("m.gguf: ") && !message.contains('\n')),
            Ok(model) => {
                for tensor in model.tensors() {
                    let size = tensor.scheme.map_or(0, |s| s.block_bytes * tensor.blocks as usize);
                    prop_assert_eq!(model.read(tensor, 0..tensor.blocks).unwrap().len(), size);
                }
            }
        }
    }
}
