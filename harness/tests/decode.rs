//! `qconform decode` and `qconform schemes`, which need no driver.

mod common;
#[expect(dead_code, reason = "these tests need only the simplest models")]
#[path = "../../vectors/tests/common/mod.rs"]
mod gguf;

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use common::{Ended, Sandbox};
use gguf::Gguf;
use qconform_reference::{Scheme, schemes};
use qconform_vectors::varied;

/// A Q4_0 block with a scale of 0.5, whose elements 0, 1 and 16 are -4, 0 and 3.5.
const HEX: &str = "0038f0888888888888888888888888888888";

/// Blocks that take more than one chunk, and the described decoder's answer.
fn blocks_and_answer(name: &str) -> (Vec<u8>, Vec<u8>) {
    let scheme = Scheme::named(name).unwrap();
    let mut elements = vec![0.0; 1025 * 256];
    let blocks = varied(scheme, 1).blocks(0..(elements.len() / scheme.block_len) as u64);
    scheme.decode(&blocks, &mut elements);
    (blocks, elements.into_iter().flat_map(f32::to_le_bytes).collect())
}

fn run(sandbox: &Sandbox, line: &str) -> Ended {
    sandbox.run(line.split(' '))
}

#[test]
fn raw_blocks_of_every_scheme_are_decoded() {
    let sandbox = Sandbox::new();
    for scheme in schemes() {
        let (blocks, answer) = blocks_and_answer(scheme.name);
        sandbox.write("in", blocks);
        run(&sandbox, &format!("decode --scheme {} in --out out", scheme.name.to_uppercase()))
            .exits(0);
        assert!(fs::read(sandbox.join("out")).unwrap() == answer, "{scheme}");
    }
}

#[test]
fn blocks_stream_from_standard_input_to_standard_output() {
    let sandbox = Sandbox::new();
    let (blocks, answer) = blocks_and_answer("iq2_xs");
    let input = File::open(sandbox.write("in", blocks)).unwrap();
    let output = sandbox
        .command()
        .args("decode --scheme iq2_xs - --out -".split(' '))
        .stdin(input)
        .output()
        .unwrap();
    assert!(output.status.success() && output.stdout == answer);
}

#[test]
fn a_models_tensor_is_found_by_name() {
    let sandbox = Sandbox::new();
    let (blocks, answer) = blocks_and_answer("q6_k");
    let model = Gguf::new().tensor("doubles", &[1], 28, &[0; 8]).tensor(
        "blk.0.ffn",
        &[256, 1025],
        14,
        &blocks,
    );
    sandbox.write("m.gguf", model.bytes());
    run(&sandbox, "decode m.gguf --tensor blk.0.ffn --out out").exits(0);
    assert!(fs::read(sandbox.join("out")).unwrap() == answer);

    let last = Scheme::named("q6_k").unwrap().explain(&blocks[1024 * 210..], 255);
    run(&sandbox, "decode m.gguf --tensor blk.0.ffn --explain --block 1024").exits(0).says(&last);
    run(&sandbox, "decode m.gguf --tensor blk.0.ffn --block 1025")
        .exits(2)
        .says("there is no block 1025");
    run(&sandbox, "decode m.gguf --tensor blk.0.fn --out out")
        .exits(2)
        .says("did you mean `blk.0.ffn`?");
    run(&sandbox, "decode m.gguf --tensor doubles --out out").exits(2).says("f64");
    run(&sandbox, "decode m.gguf --scheme f16 --out out").exits(2).says("is a GGUF model");
}

#[test]
fn a_forks_model_gives_the_tensors_that_we_know_and_names_the_others() {
    let sandbox = Sandbox::new();
    let (blocks, answer) = blocks_and_answer("q8_0");
    let model = Gguf::new().tensor("theirs", &[512, 16], 42, &[7; 2176]);
    sandbox.write("m.gguf", model.tensor("b", &[256, 1025], 8, &blocks).bytes());
    let decoded = run(&sandbox, "decode m.gguf --tensor b --out out");
    decoded.exits(0).says("unknown type 42, sized unlike q2_0: theirs");
    assert!(fs::read(sandbox.join("out")).unwrap() == answer);
    run(&sandbox, "decode m.gguf --tensor theirs --block 0").exits(2).says("is of type 42");
}

#[test]
fn a_block_is_explained_however_its_bytes_are_written() {
    let sandbox = Sandbox::new();
    let plain = sandbox.run(["decode", "--scheme", "q4_0", "--explain", "--hex", HEX]);
    plain.exits(0).says("d      0       00 38\n");
    plain.says("0        -4.0   0xc0800000  d 0.5 * code -8\n");
    plain.says("16       3.5    0x40600000  d 0.5 * code 7\n");
    for hex in [
        format!("00 38\r\nF0{}", " 88".repeat(15)),
        format!("{{0x0, 0x38, 0xf0{}}}", ", 0x88".repeat(15)),
    ] {
        assert_eq!(sandbox.run(["decode", "--scheme", "q4_0", "--hex", &hex]).stdout, plain.stdout);
    }
    run(&sandbox, "decode --scheme f16 --hex 007c").exits(0).says("x inf  (unjudged)");
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let sandbox = Sandbox::new();
    sandbox.write("short", [0; 19]);
    sandbox.write("whole", [0; 18]);
    sandbox.write("out", "earlier");
    for (arguments, message) in [
        ("short --out out", "short has 19 bytes, but a q4_0 block has 18: 1 are left over"),
        ("missing --out out", "cannot read missing"),
        (". --out out", "cannot read ."),
        ("whole --out ./whole", "would replace the input"),
        ("whole --out out/below", "cannot write out/below"),
        ("whole --out out --block 1", "there is no block 1: whole holds 1"),
        ("whole --out - --explain", "cannot both go to standard output"),
        ("whole", "--out"),
        ("--hex 0038 --out out", "--hex has 2 bytes"),
        ("--hex 003 --out out", "odd number of digits"),
        ("--hex 0é --out out", "is not hexadecimal"),
    ] {
        run(&sandbox, &format!("decode --scheme q4_0 {arguments}")).exits(2).says(message);
    }
    assert_eq!(sandbox.read("out"), "earlier");
    assert_eq!(fs::read(sandbox.join("whole")).unwrap(), [0; 18]);
    assert_eq!(fs::read_dir(sandbox.path()).unwrap().count(), 3);
}

#[test]
fn a_stream_that_ends_inside_a_block_leaves_no_output() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command();
    command.args("decode --scheme q4_0 - --out out".split(' '));
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&vec![0; 18 * 10_000 + 5]).unwrap();
    Ended::from(child.wait_with_output().unwrap()).exits(2).says("standard input has 180005 bytes");
    assert_eq!(fs::read_dir(sandbox.path()).unwrap().count(), 0);
}

#[test]
fn schemes_are_listed_and_each_has_a_layout() {
    let sandbox = Sandbox::new();
    let list = run(&sandbox, "schemes");
    let names = list.exits(0).stdout.lines().skip(1).map(|line| line.split(' ').next().unwrap());
    assert!(names.eq(schemes().iter().map(|scheme| scheme.name)));
    for scheme in schemes() {
        let layout = run(&sandbox, &format!("schemes {scheme} --full"));
        for value in scheme.values() {
            layout.exits(0).says(&format!("\n{} ", value.name));
        }
    }
    let layout = run(&sandbox, "schemes Q3_K");
    layout.says("q3_k: ggml type 11, 256 elements in 110 bytes");
    layout.says("scales_l[7] 4..=7, scales_h[3] 6..=7");
    layout.says("d * (sub_scale[15] - 32) * (code[255] - 4)");
    run(&sandbox, "schemes q4k").exits(2).says("q4_k");
}
