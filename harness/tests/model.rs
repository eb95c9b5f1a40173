//! `qconform run --model`, on small generated GGUF files.

mod common;
#[path = "../../vectors/tests/common/mod.rs"]
mod gguf;

use common::{Ended, Sandbox, fixture};
use gguf::Gguf;
use qconform_reference::Scheme;
use qconform_reports::Verdict;
use qconform_vectors::varied;

const ROWS: usize = 5;
const COLS: usize = 96;

/// Adds a matrix of ordinary blocks. `scale` gives one block, by its index, another f16 scale.
fn matrix(file: Gguf, name: &str, scheme: &str, scale: Option<(usize, u16)>) -> Gguf {
    let scheme = Scheme::named(scheme).unwrap();
    let mut blocks = varied(scheme, 1).blocks(0..(ROWS * COLS / scheme.block_len) as u64);
    if let Some((block, bits)) = scale {
        let block = &mut blocks[block * scheme.block_bytes..];
        block[..2].copy_from_slice(&bits.to_le_bytes());
        block[2..scheme.block_bytes].fill(0x11);
    }
    file.tensor(name, &[COLS as u64, ROWS as u64], scheme.ggml_id, &blocks)
}

/// One subnormal scale, in row 3 from column 32 of `blk.1.q8`; one NaN, in `blk.0.q4`.
fn sandbox() -> Sandbox {
    let file = matrix(Gguf::new().aligned(8), "blk.0.q8", "q8_0", None);
    let file = matrix(file, "blk.0.q4", "q4_0", Some((2, 0x7e00)));
    let file = matrix(file, "blk.1.q8", "q8_0", Some((10, 0x0100)));
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", file.tensor("other", &[2], 28, &[0; 16]).bytes());
    sandbox
}

fn run_fixture(sandbox: &Sandbox, kernel: &str, flags: &[&str]) -> Ended {
    let kernel = fixture(kernel);
    sandbox.run(["run", kernel.to_str().unwrap(), "--model", "m.gguf"].iter().chain(flags))
}

#[test]
fn right_kernels_pass_every_operation_and_the_tensors_are_described() {
    let sandbox = sandbox();
    let ended =
        sandbox.run(["run", "--model", "m.gguf", "--backend", "vulkan", "--scheme", "q4_0"]);
    ended.exits(0).says("blk.0.q8 (q8_0)").says("other (f64)").says("blk.0.q4 (1 scale)");
    let run = sandbox.results();
    for op in ["dequant", "get_rows", "mat_vec", "repack"] {
        assert!(run.results.iter().any(|job| job.op == op && job.elements > 0), "{op}");
    }
    let dequant = run.results.iter().find(|job| job.op == "dequant").unwrap();
    assert!(dequant.unjudged >= 32);
    let tensors = run.model.unwrap().tensors;
    let found: Vec<_> = tensors
        .iter()
        .map(|t| (t.name.as_str(), t.scales, t.subnormal, t.non_finite, t.covered))
        .collect();
    let expected = [
        ("blk.0.q8", 0, 0, 0, false),
        ("blk.0.q4", 15, 0, 1, true),
        ("blk.1.q8", 0, 0, 0, false),
        ("other", 0, 0, 0, false),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_mismatch_names_its_tensor_row_and_column() {
    let sandbox = sandbox();
    let kernel = "faults/subnormal_scale_flushed.cl";
    run_fixture(&sandbox, kernel, &["--scheme", "q8_0"]).exits(1).says("blk.1.q8");
    let result = sandbox.only_result();
    assert_eq!((result.verdict, result.mismatches), (Verdict::Wrong, 32));
    let first = &result.first[0];
    assert_eq!(
        (first.tensor.as_deref(), first.row, first.column),
        (Some("blk.1.q8"), Some(3), Some(32))
    );

    run_fixture(&sandbox, kernel, &["--scheme", "q8_0", "--tensor", "blk.0.*"]).exits(0);
    assert_eq!(sandbox.only_result().elements, (ROWS * COLS) as u64);
}

#[test]
fn a_mat_vec_is_judged_on_the_weights_of_a_split_model() {
    let sandbox = Sandbox::new();
    let second = matrix(Gguf::new().part(1, 2, 1), "w", "q4_0", Some((14, 0x0100)));
    sandbox.write("m-00001-of-00002.gguf", Gguf::new().part(0, 2, 1).bytes());
    sandbox.write("m-00002-of-00002.gguf", second.bytes());
    let manifest = fixture("faults/mat_vec_flushes_scales.toml");
    sandbox.run(["run", manifest.to_str().unwrap(), "--model", "m-00001-of-00002.gguf"]).exits(1);
    let first = sandbox.only_result().first.remove(0);
    assert_eq!((first.tensor.as_deref(), first.row), (Some("w"), Some(4)));
    assert!((64..96).contains(&first.column.unwrap()), "{first:?}");
}

#[test]
fn a_run_that_could_check_nothing_is_refused() {
    let sandbox = sandbox();
    run_fixture(&sandbox, "right/fused.cl", &["--scheme", "q4_k"]).exits(2).says("no job to run");
    let flags = ["--scheme", "q4_0", "--tensor", "nothing*"];
    run_fixture(&sandbox, "right/distributed.comp", &flags).exits(2).says("no tensor");

    let bytes = matrix(Gguf::new(), "w", "q4_0", None).bytes();
    sandbox.write("m.gguf", &bytes[..bytes.len() - 1]);
    sandbox.run(["run", "--model", "m.gguf"]).exits(2).says("m.gguf: truncated");
}

#[test]
fn code_for_one_scheme_is_not_given_a_models_others() {
    let sandbox = sandbox();
    let kernel = "faults/subnormal_scale_flushed.cl";
    run_fixture(&sandbox, kernel, &["--list"]).exits(2).says("--scheme");
    run_fixture(&sandbox, kernel, &["--list", "--tensor=*.q8"]).exits(0).says("q8_0");
    let exec = ["run", "--model=m.gguf", "--list", "--exec=cat"];
    sandbox.run(exec).exits(2).says("--scheme");
    sandbox.run(exec.iter().chain(&["--exec-arg={scheme}"])).exits(0).says("q8_0").says("q4_0");
}

#[test]
fn a_model_given_in_place_of_a_kernel_points_to_its_flag() {
    let sandbox = Sandbox::new();
    sandbox.write("weights.GGUF", "GGUF");
    sandbox.run(["run", "weights.GGUF"]).exits(2).says("--model");
}
