//! Faults that show only in what a real model has: its activations, its scales and its sizes.

mod common;
#[path = "../../vectors/tests/common/mod.rs"]
#[expect(dead_code, reason = "one plain file is enough here")]
mod gguf;

use std::fs;

use common::{Ended, Sandbox, fixture};
use qconform_reference::Scheme;
use qconform_reports::internal::{JobRecord, RunRecord};
use qconform_vectors::varied;

const MAT_VEC: &str = "op = 'mat_vec'\nscheme = 'q4_0'\nbind = ['src', 'x', 'dst']
set = { cols = 'cols', rows = 'rows' }\nthreads = 'rows'\nlocal = 64";
const GET_ROWS: &str = "op = 'get_rows'\nscheme = 'q8_0'\nbind = ['src', 'ids', 'dst']
set = { cols = 'cols', count = 'ids.ne0', offset = 'src.offset', stride = 'src.nb1' }
threads = 'cols * ids.ne0'\nlocal = 64";
const QUICK: &[&str] = &["--profile", "quick", "--strict"];
const F16: &str = "precision = 'f16'";
const FLUSH: &str = "SCALE(d) (fabs(d) < 0x1p-14f ? 0.0f * d : d)";

/// A kernel of `fixtures/products` with some macros defined, and its manifest.
fn kernel(file: &str, macros: &[&str], keys: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let defined: String = macros.iter().map(|text| format!("#define {text}\n")).collect();
    sandbox.write(file, defined + &fs::read_to_string(fixture("products").join(file)).unwrap());
    sandbox.write("k.toml", format!("kernel = '{file}'\n{}", keys.join("\n")));
    sandbox
}

fn run(sandbox: &Sandbox, flags: &[&str]) -> Ended {
    sandbox.run(["run", "k.toml"].iter().chain(flags))
}

fn record(sandbox: &Sandbox) -> JobRecord {
    RunRecord::read(&sandbox.join("qconform.out/results.json")).unwrap().results.remove(0)
}

/// The kernel is wrong, first in a case of that name, and so is its replay.
#[track_caller]
fn check_fails(sandbox: &Sandbox, flags: &[&str], case: &str) {
    let ended = run(sandbox, flags);
    ended.exits(1);
    let job = record(sandbox);
    assert!(job.first[0].case.contains(case), "{}: {ended}", job.first[0].case);
    sandbox.run(["replay", &format!("qconform.out/{}", job.replay.as_ref().unwrap())]).exits(1);
}

#[test]
fn faults_in_activations_and_scales_fail_the_quick_profile() {
    for (fault, case) in [
        ("X(v) trunc(v)", "x in steps of"),
        ("X(v) (fabs(v) < 1e-20f ? 0.0f : v)", "x in steps of"),
        ("X(v) clamp(v, -1e7f, 1e7f)", "x in steps of"),
        ("X(v) (block > 100 ? round(v) : v)", "x in steps of"),
        ("X(v) cut(v, 18)", ""),
        (
            "X(v) (fabs(v) * 1024 < length(vload4(col / 4, x)) && v == x[col] ? 0.0f : v)",
            "beside an outlier",
        ),
        ("SCALE(d) (blocks > 1 ? cut(d, 10) : d)", "one column"),
        ("SCALE(d) (block == 130 ? cut(d, 10) : d)", "full scales in long rows"),
        // No exact case has both a scale and an activation with all their bits.
        ("X(v) (cut(v, 20) != v && cut(d, 4) != d ? cut(v, 6) : v)", "ordinary"),
    ] {
        println!("{fault}");
        check_fails(&kernel("mat_vec.cl", &[fault], &[MAT_VEC]), QUICK, case);
    }
}

#[test]
fn a_path_that_a_shape_chooses_meets_awkward_values_too() {
    for (file, keys, condition, case) in [
        ("get_rows.cl", GET_ROWS, "stride != cols / 32 * 34", "awkward values"),
        ("get_rows.cl", GET_ROWS, "count == 1 && cols < 256", "awkward values"),
        ("mat_vec.cl", MAT_VEC, "rows > 100000", "262,147 rows"),
    ] {
        let fault = format!("SCALE(d) ({condition} && fabs(d) < 0x1p-14f ? 0.0f * d : d)");
        check_fails(&kernel(file, &[&fault], &[keys]), &[], case);
    }
    let staged = "X(v) (rows > 100000 && fabs(v) < 0x1p-25f ? 0.0f : v)";
    check_fails(&kernel("mat_vec.cl", &[staged], &[MAT_VEC]), &[], "262,147 rows");
}

#[test]
fn short_cuts_for_ordered_ids_and_equal_neighbours_are_taken() {
    let as_run =
        "ID(i) (count > 40 && ids[count - 1] - ids[0] == count - 1 ? ids[0] + item / cols : (i))";
    check_fails(&kernel("get_rows.cl", &[as_run], &[GET_ROWS]), QUICK, "ids in order");
    let in_tiles = "ID(i) (count > 40 && count % 16 == 0 && ids[item / cols | 15] - ids[item / cols & ~15] == 15 && ids[31] - ids[16] == 15 && ids[count / 2] > ids[count / 2 - 1] ? ids[item / cols & ~15] + item / cols % 16 : (i))";
    check_fails(&kernel("get_rows.cl", &[in_tiles], &[GET_ROWS]), QUICK, "ids in order");
    let half_zero = "SCALE(d) (all(vload16(0, at + 2) == (uchar16)0) ? 0.0f : d)";
    check_fails(&kernel("get_rows.cl", &[half_zero], &[GET_ROWS]), &[], "repeated values");
    // The block before has the same scale and starts with the same codes, but is not all zeros.
    let as_copy = "SCALE(d) (item % cols >= 32 && at[-34] == at[0] && at[-33] == at[1] \
        && all(vload8(0, at - 32) == vload8(0, at + 2)) && at[2] != at[3] && at[2] != at[4] ? 0.0f : d)";
    check_fails(&kernel("get_rows.cl", &[as_copy], &[GET_ROWS]), &[], "repeated values");
}

#[test]
fn permuted_views_are_sent_unless_the_manifest_rules_them_out() {
    let sandbox = Sandbox::new();
    let source =
        "kernel void view(global const uchar *src, global float *dst, uint nb1, uint nb2) {
        uint col = get_global_id(0), row = get_global_id(1), batch = get_global_id(2);
        global const uchar *at = src + row * nb1 + batch * BATCH_STRIDE + col / 32 * 34;
        dst[(batch * get_global_size(1) + row) * get_global_size(0) + col] =
            vload_half(0, (global const half *)at) * (char)at[2 + col % 32];
    }";
    let keys = "kernel = 'k.cl'\nscheme = 'q8_0'\nbind = ['src', 'dst']\nlocal = [32, 1, 1]
        set = { nb1 = 'src.nb1', nb2 = 'src.nb2' }\nthreads = ['cols', 'rows', 'ne2']";
    sandbox.write("k.toml", keys);
    sandbox.write("k.cl", source.replace("BATCH_STRIDE", "nb2"));
    run(&sandbox, QUICK).exits(0);
    sandbox.write("k.cl", source.replace("BATCH_STRIDE", "max(nb1, nb2)"));
    check_fails(&sandbox, QUICK, "src with dimensions 1 and 2 swapped");
    run(&sandbox, QUICK).says("src is a permuted view");
    sandbox.write("k.toml", format!("{keys}\npermuted = false"));
    run(&sandbox, QUICK).exits(0);
}

#[test]
fn a_fractional_fault_is_named() {
    let sandbox = kernel("mat_vec.cl", &["X(v) trunc(v)"], &[MAT_VEC]);
    run(&sandbox, QUICK).exits(1).says("x is cut off to a whole number");
}

#[test]
fn biased_and_packed_codes_pass_strictly_and_hide_no_fault() {
    for form in ["FORM PLAIN", "FORM BIASED", "FORM PACKED_LOW", "FORM PACKED_HIGH"] {
        let sandbox = kernel("mat_vec.cl", &[form], &[MAT_VEC]);
        run(&sandbox, &["--strict"]).exits(0).says("within the rounding bound");
        let job = record(&sandbox);
        assert!(job.ordinary > 0 && job.deviations.is_empty(), "{form}");
        // Whether a packed form rounds at all depends on what the compiler fuses.
        if !form.contains("PACKED") {
            assert_eq!(job.notes.concat().contains("spare bit"), form == "FORM BIASED");
        }

        for fault in ["X(v) cut(v, 11)", "SUM(s) cut(s, 11)", "X(v) (col == 77 ? 0.0f : v)"] {
            run(&kernel("mat_vec.cl", &[form, fault], &[MAT_VEC]), QUICK).exits(1);
        }
    }
}

#[test]
fn kernels_that_compute_in_f16_must_keep_subnormal_scales_and_mantissas() {
    for (file, keys) in [("mat_vec.cl", MAT_VEC), ("get_rows.cl", GET_ROWS)] {
        run(&kernel(file, &[], &[keys, F16]), QUICK).exits(0).says("reduced to what f16");
        check_fails(&kernel(file, &[FLUSH], &[keys, F16]), QUICK, "subnormal scales");
        let allowed = kernel(file, &[FLUSH], &[keys, F16, "allow = 'f16-flush'"]);
        run(&allowed, &QUICK[..2]).exits(0).says("subnormal scales: the manifest allows");
        for fault in ["X(v) (fabs(v) < 0x1p-10f ? 0.0f : v)", "X(v) clamp(v, -1024.0f, 1024.0f)"] {
            let code = if file == "mat_vec.cl" { 1 } else { 0 };
            run(&kernel(file, &[fault], &[keys, F16]), QUICK).exits(code);
        }
        if file == "mat_vec.cl" {
            let fault = "X(v) (all(vload16(2 * block, x) != 0.0f) && all(vload16(2 * block + 1, x) != 0.0f) && block > 200 ? -v : v)";
            check_fails(&kernel(file, &[fault], &[keys, F16]), QUICK, "dense x");
        }
        // Exact scales have too few bits to show this.
        let fault = "SCALE(d) (cut(d, 8) != d ? cut(d, 1) : d)";
        check_fails(&kernel(file, &[fault], &[keys, F16]), QUICK, "ordinary");
    }
}

#[test]
fn faults_of_size_fail_the_default_profile() {
    for (file, keys, fault, case) in [
        ("mat_vec.cl", MAT_VEC, "COLUMN(c) ((c) % 49152)", "53,248"),
        ("mat_vec.cl", MAT_VEC, "SCALE(d) (block == 1500 ? cut(d, 10) : d)", "longest row"),
        ("mat_vec.cl", MAT_VEC, "ROW(r) ((r) & 0x3ffff)", "262,147 rows"),
        ("mat_vec.cl", MAT_VEC, "X(v) (cols == 16384 ? 0.0f : v)", "of 512 blocks"),
        (
            "mat_vec.cl",
            MAT_VEC,
            "X(v) (min(cols, rows) >= 4096 && block > 127 ? 0.0f : v)",
            "2^24 el",
        ),
        ("mat_vec.cl", MAT_VEC, "ROW(r) (rows % 128 + cols % 4096 == 0 ? 0 : (r))", "256 rows"),
        ("get_rows.cl", GET_ROWS, "ID(i) (count == 1 ? (i) & 0xffff : (i))", "65603 rows"),
        ("get_rows.cl", GET_ROWS, "ID(i) (count == 47 ? 0 : (i))", "47 rows"),
        ("get_rows.cl", GET_ROWS, "STRIDE(n) ((n) & 0xffffff)", "src.nb1"),
        ("get_rows.cl", GET_ROWS, "ID(i) ((i) & 0x3ffff)", "262,147 rows"),
        ("get_rows.cl", GET_ROWS, "OFFSET(n) ((n) & 0xffffff)", "src.offset"),
        ("get_rows.cl", GET_ROWS, "ITEM(n) min((size_t)(float)(n), n)", "2^24 elements"),
    ] {
        println!("{fault}");
        check_fails(&kernel(file, &[fault], &[keys]), &[], case);
    }
}

#[test]
fn the_exhaustive_profile_passes_32_bits_or_says_why_not() {
    let sandbox = kernel("mat_vec.cl", &["ROW(r) ((r) * cols > INT_MAX ? 0 : (r))"], &[MAT_VEC]);
    run(&sandbox, &["--profile", "exhaustive"]).exits(1).says("over 2^31 elements");

    let sandbox = kernel("mat_vec.cl", &[], &[MAT_VEC, "maximum = { elements = 100_000_000 }"]);
    let listed = "over 2^31 elements; a source of over 4 GiB: the manifest's maximum of `elements`";
    run(&sandbox, &["--profile", "exhaustive"]).exits(0).says(listed);
}

#[test]
fn a_size_that_is_ruled_out_is_listed_and_the_largest_other_is_tried() {
    let keys = [MAT_VEC, "maximum = { cols = 16384 }"];
    let sandbox = kernel("mat_vec.cl", &["COLUMN(c) ((c) % 16384)"], &keys);
    run(&sandbox, &[]).exits(0).says("rows of 53,248 elements: the manifest's maximum of `cols`");
    assert_eq!(record(&sandbox).reach.unwrap().largest["columns"], 16_384);
    run(&kernel("mat_vec.cl", &["COLUMN(c) ((c) % 16352)"], &keys), &[]).exits(1);
}

#[test]
fn a_pass_says_how_far_it_reaches() {
    let sandbox = kernel("mat_vec.cl", &[], &[MAT_VEC]);
    let ended = run(&sandbox, &[]);
    for words in [
        "53,248 columns",
        "262,147 rows",
        "x had one column only",
        "mentions them: ne2, ne3, src.offset, src.nb1, dst.offset, x.offset",
    ] {
        ended.exits(0).says(words);
        assert!(sandbox.read("qconform.out/index.html").contains(words), "{words}");
    }
}

#[test]
fn a_known_failure_at_real_sizes_is_not_expected_of_the_quick_profile() {
    let fault = ["COLUMN(c) ((c) % 53216)"];
    let sandbox = kernel("mat_vec.cl", &fault, &[MAT_VEC]);
    run(&sandbox, &["--no-diagnosis"]).exits(1);
    let known = format!(
        "[[known]]\nreason = 'long rows'\ndigest = '{}'",
        record(&sandbox).digest.clone().unwrap()
    );
    run(&kernel("mat_vec.cl", &fault, &[MAT_VEC, &known]), QUICK).exits(0).says("PASS");
    run(&kernel("mat_vec.cl", &[], &[MAT_VEC, &known]), QUICK).exits(1).says("recorded as failing");
}

#[test]
fn a_known_failure_that_pins_the_full_digest_notices_a_second_fault() {
    let first = "SUM(s) cut(s, 11)";
    let sandbox = kernel("mat_vec.cl", &[first], &[MAT_VEC]);
    run(&sandbox, &["--no-diagnosis"]).exits(1);
    let job = record(&sandbox);
    for (digest, code) in [(&job.digest, 0), (&job.full_digest, 1)] {
        let known =
            format!("[[known]]\nreason = 'narrow'\ndigest = '{}'", digest.as_ref().unwrap());
        run(&kernel("mat_vec.cl", &[first], &[MAT_VEC, &known]), QUICK).exits(0);
        let both = kernel("mat_vec.cl", &[first, "X(v) trunc(v)"], &[MAT_VEC, &known]);
        run(&both, &QUICK[..2]).exits(code);
    }
}

#[test]
fn a_models_tensors_are_launched_in_their_own_shape() {
    let scheme = Scheme::named("q4_0").unwrap();
    let (cols, rows) = (4096, 300);
    let blocks = varied(scheme, 1).blocks(0..cols * rows / 32);
    let model = gguf::Gguf::new().tensor("w", &[cols, rows], scheme.ggml_id, &blocks).bytes();
    for (macros, keys, code, words) in [
        (&[][..], "", 0, "4,096 columns; 1,228,800 elements"),
        (&["X(v) (block == 0 ? v : 0.0f)"], "", 1, "w, row"),
        (&["ROW(r) (blocks > 1 && (r) == 299 ? 0 : (r))"], "", 1, "w, row 299"),
        (&[], "maximum = { rows = 256 }", 0, "w in its own shape: the manifest's maximum"),
    ] {
        let sandbox = kernel("mat_vec.cl", macros, &[MAT_VEC, keys]);
        sandbox.write("m.gguf", &model);
        for profile in ["quick", "default"] {
            run(&sandbox, &["--model", "m.gguf", "--profile", profile]).exits(code).says(words);
        }
    }
}

/// Only a driver that caps loops can show this. Any other times the endless loop out.
#[test]
fn a_drivers_loop_cap_neither_passes_an_endless_loop_nor_blames_a_long_one() {
    let looping = |done: &str, extra: u32| {
        let sandbox = Sandbox::new();
        sandbox.write("k.comp", fs::read(fixture("products/loops.comp")).unwrap());
        let keys = format!(
            "kernel = 'k.comp'\nscheme = 'q8_0'\nbind = ['src', 'dst']\ngroups = 'rows'
            defines = 'DONE={done}'\nset = {{ cols = 'cols', extra = {extra} }}
            maximum = {{ elements = 100_000 }}"
        );
        sandbox.write("k.toml", keys);
        let ended = run(&sandbox, &["--timeout", "10"]);
        (ended, sandbox.results().devices[0].probes.loop_cap.is_some())
    };
    match looping("cols==0", 0) {
        (ended, true) => ended.exits(2).says("may never end").code,
        (ended, false) => ended.exits(1).says("timed out").code,
    };
    let (ended, is_capped) = looping("step>=cols", 8);
    assert_eq!(ended.exits(0).stdout.contains("loop iterations"), is_capped, "{ended}");
}
