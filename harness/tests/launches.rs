//! What a kernel is sent, and what is noticed around its output. Each test changes one right kernel.

mod common;

use common::{Ended, Sandbox};
use qconform_reports::{JobResult, Verdict};

/// Q8_0 rows with offsets and strides, one invocation an element.
const KERNEL: &str = "
struct Params { cols: u32, rows: u32, src_at: u32, src_row: u32, dst_at: u32, dst_row: u32 }
@group(0) @binding(0) var<storage, read_write> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x / p.cols;
    let col = id.x % p.cols;
    if (row >= p.rows) { return; }
    let block = p.src_at + row * p.src_row + col / 32 * 34;
    let d = unpack2x16float(src[block / 4] >> (block % 4 * 8)).x;
    let at = block + 2 + col % 32;
    let y = d * f32(extractBits(i32(src[at / 4]), at % 4 * 8, 8));
    let to = p.dst_at + row * p.dst_row + col;
    dst[to] = y;
}";

const MANIFEST: &str = r#"
kernel = "k.wgsl"
scheme = "q8_0"
bind = ["src", "dst", "params"]
threads = "elements"
[set]
cols = "cols"
rows = "rows"
src_at = "src.offset"
src_row = "src.nb1"
dst_at = "dst.offset / 4"
dst_row = "dst.nb1 / 4"
"#;

const STORE: &str = "dst[to] = y;";

type Edit<'a> = (&'a str, &'a str);

fn edited(text: &str, edits: &[Edit]) -> String {
    edits.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "no {old:?} to replace");
        text.replace(old, new)
    })
}

fn run(kernel: &[Edit], manifest: &[Edit], flags: &[&str]) -> (Sandbox, Ended) {
    let sandbox = Sandbox::new();
    sandbox.write("k.wgsl", edited(KERNEL, kernel));
    sandbox.write("k.toml", edited(MANIFEST, manifest));
    let ended = sandbox.run([&["run", "k.toml", "--no-diagnosis"], flags].concat());
    (sandbox, ended)
}

#[track_caller]
fn check(kernel: &[Edit], manifest: &[Edit], code: i32) -> JobResult {
    let (sandbox, ended) = run(kernel, manifest, &["--profile", "quick"]);
    ended.exits(code);
    sandbox.only_result()
}

#[track_caller]
fn check_violation(store: &str, expected: &str) {
    let result = check(&[(STORE, &format!("{STORE} {store}"))], &[], 1);
    assert_eq!(result.verdict, Verdict::Wrong);
    assert!(result.violations.iter().any(|text| text.contains(expected)), "{result:#?}");
}

#[track_caller]
fn check_error(kernel: &[Edit], manifest: &[Edit], expected: &str) {
    run(kernel, manifest, &["--profile", "quick"]).1.exits(2).says(expected).says("k.toml:");
}

#[test]
fn the_unchanged_kernel_is_exact_with_full_coverage() {
    let (sandbox, ended) = run(&[], &[], &[]);
    ended.exits(0);
    let result = sandbox.only_result();
    assert_eq!(result.verdict, Verdict::Exact);
    assert_eq!(result.coverage.map(|coverage| coverage.total - coverage.seen), Some(0));
}

#[test]
fn a_write_behind_the_output_is_found() {
    let store = "if (id.x == p.rows * p.cols - 1) { dst[to + 2] = 0.0; }";
    check_violation(store, "wrote outside dst: bytes 4..=7 past its end");
}

#[test]
fn a_write_before_the_output_is_found() {
    check_violation("if (id.x == 0 && to > 0) { dst[to - 1] = y; }", "wrote before dst");
}

#[test]
fn a_write_into_a_stride_gap_is_found() {
    let store = "if (col == 0 && row > 0 && p.dst_row > p.cols) { dst[to - 1] = y; }";
    check_violation(store, "wrote into the stride gaps of dst");
}

#[test]
fn a_changed_input_is_found() {
    let store = "if (id.x == 31 && p.rows * p.cols == 32) { src[block / 4 + 1] = 0; }";
    check_violation(store, "changed the input src");
}

#[test]
fn each_offset_and_stride_is_varied() {
    for ignored in [
        ("p.src_at +", ""),
        ("p.dst_at +", ""),
        ("p.src_row", "(p.cols / 32 * 34)"),
        ("p.dst_row", "p.cols"),
    ] {
        assert_eq!(check(&[ignored], &[], 1).verdict, Verdict::Wrong, "{ignored:?}");
    }
}

#[test]
fn what_the_manifest_fixes_is_not_varied() {
    check(&[("p.src_at +", "")], &[(r#""src.offset""#, "0")], 0);
}

#[test]
fn multiple_rules_out_offsets_that_the_kernel_cannot_take() {
    let aligned = [("p.dst_at +", "p.dst_at / 4 * 4 +")];
    check(&aligned, &[], 1);
    check(&aligned, &[("[set]", "multiple = { \"dst.offset\" = 16 }\n[set]")], 0);
}

#[test]
fn adding_to_the_output_needs_a_promise_of_zeros() {
    let adds = [(STORE, "dst[to] += y;")];
    check(&adds, &[], 1);
    check(&adds, &[("[set]", "init = \"zero\"\n[set]")], 0);
}

#[test]
fn reading_behind_the_input_needs_a_promise_of_padding() {
    let behind = "(p.src_at + (p.rows - 1) * p.src_row + p.cols / 32 * 34 + 3) / 4";
    let store = format!("dst[to] = select(1.0, y, src[{behind}] == 0);");
    check(&[(STORE, &store)], &[], 1);
    check(&[(STORE, &store)], &[("[set]", "padding = { src = 8 }\n[set]")], 0);
}

#[test]
fn a_zero_of_the_other_sign_passes_unless_strict() {
    let positive = [(
        STORE,
        "dst[to] = bitcast<f32>(select(bitcast<u32>(y), 0u, bitcast<u32>(y) << 1 == 0));",
    )];
    let result = check(&positive, &[], 0);
    assert_eq!(result.verdict, Verdict::Permitted);
    assert_eq!(result.deviations.keys().collect::<Vec<_>>(), ["zero-sign"]);

    let (sandbox, ended) = run(&positive, &[], &["--profile", "quick", "--strict"]);
    ended.exits(1);
    assert_eq!(sandbox.only_result().mismatches, result.deviations["zero-sign"]);
}

#[test]
fn flushing_f16_scales_passes_only_where_the_manifest_allows_it() {
    let flushes = [(STORE, "dst[to] = select(y, 0.0, abs(d) < 6.1035156e-5);")];
    assert!(check(&flushes, &[], 1).deviations.contains_key("f16-flush"));
    check(&flushes, &[("[set]", "allow = [\"f16-flush\"]\n[set]")], 0);
}

#[test]
fn the_snapshot_and_the_digest_tell_faults_apart_under_any_seed() {
    let digests = |fault: &str, seed: &str| {
        let known = ("[set]", "known = [{ reason = \"r\", digest = \"0000000000000000\" }]\n[set]");
        let (sandbox, ended) =
            run(&[(STORE, fault)], &[known], &["--profile", "quick", "--seed", seed]);
        ended.exits(1);
        let result = sandbox.only_result();
        (result.snapshot.unwrap(), result.digest.unwrap())
    };
    let (snapshot, digest) = digests("dst[to] = -y;", "5");
    assert_eq!(digests("dst[to] = -y;", "6"), (snapshot.clone(), digest.clone()));
    let (other_snapshot, other_digest) = digests("dst[to] = 2 * y;", "5");
    assert_eq!(other_snapshot.input, snapshot.input);
    assert_ne!(other_snapshot.output, snapshot.output);
    assert_ne!(other_digest, digest);
}

#[test]
fn a_call_that_cannot_work_is_the_manifests_error() {
    check_error(&[], &[("rows = \"rows\"\n", "")], "scalar `rows` has no value");
    check_error(&[], &[(", \"params\"]", "]")], "binding 2");
    check_error(
        &[],
        &[("\"src\", \"dst\", \"params\"", "\"src\", \"params\", \"dst\"")],
        "binding 2 (`p`) is a uniform",
    );
    check_error(&[], &[("\"elements\"", "\"elements * 99999999\"")], "invocations for 32 elements");
    check_error(&[], &[("\"elements\"", "\"elements - 32\"")], "is 0");
    check_error(&[], &[("\"src.nb1\"", "\"src.nb1 / 4\"")], "src.nb1 = 34");
    check_error(&[], &[("\"rows\"", "\"0 - rows\"")], "does not fit `rows`");
    let coarse = "multiple = { cols = 1048576, rows = 1048575, src.nb1 = 1048573 }\n[set]";
    check_error(&[], &[("[set]", coarse)], "a shape that no buffer holds");
    let read_only = [("read_write> src", "read> src")];
    check_error(&read_only, &[("\"src\", \"dst\"", "\"dst\", \"src\"")], "read-only");
}

#[cfg(unix)]
#[test]
fn a_decoder_that_is_wrong_only_sometimes_is_flaky() {
    let sandbox = Sandbox::new();
    let script = "if [ -e ran ]; then cat; else touch ran; tr '\\000-\\377' '\\001-\\377\\000'; fi";
    let exec = ["--exec", "sh", "--exec-arg=-c", "--exec-arg", script];
    sandbox.run([&["run", "--scheme", "f32", "--profile", "quick"], &exec[..]].concat()).exits(1);
    assert_eq!(sandbox.only_result().verdict, Verdict::Flaky);
}

/// Copy words, times a one that each invocation puts in workgroup memory if `FILLS` holds.
const STAGED: [(&str, &str); 2] = [
    (
        "k.comp",
        "#version 450
        layout(local_size_x = 8) in;
        layout(binding = 0) buffer Src { uint src[]; };
        layout(binding = 1) buffer Dst { uint dst[]; };
        layout(push_constant) uniform P { uint count; };
        shared uint factors[8];
        void main() {
            uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
            if (FILLS) { factors[lane] = min(count, 1); }
            barrier();
            if (i < count) { dst[i] = src[i] * factors[7 - lane]; }
        }",
    ),
    (
        "k.cl",
        "kernel void k(global uint *src, global uint *dst, uint count) {
            local uint factors[64];
            uint i = get_global_id(0), lane = get_local_id(0);
            if (FILLS) { factors[lane] = min(count, 1u); }
            barrier(CLK_LOCAL_MEM_FENCE);
            if (i < count) { dst[i] = src[i] * factors[63 - lane]; }
        }",
    ),
];

#[test]
fn what_a_right_kernel_left_in_workgroup_memory_does_not_pass_a_wrong_one() {
    for (name, kernel) in STAGED {
        let sandbox = Sandbox::new();
        let right = sandbox.write(format!("a_{name}"), kernel.replace("FILLS", "true"));
        let wrong = sandbox.write(format!("b_{name}"), kernel.replace("FILLS", "i < count"));
        let flags = ["--scheme=f32", "--profile=quick", "--jobs=1", "--no-diagnosis"];
        sandbox
            .run([&["run", right.to_str().unwrap(), wrong.to_str().unwrap()], &flags[..]].concat())
            .exits(1);
        let passes: Vec<_> =
            sandbox.results().results.iter().map(|job| job.verdict.passes()).collect();
        assert_eq!(passes, [true, false], "{name}");
    }
}
