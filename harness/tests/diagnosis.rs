//! Every faulty fixture gets its own cause, and a replay folder that fails until it is fixed.

mod common;

use std::fs;
use std::path::Path;

use common::{Sandbox, fix, fixture};

/// Runs a fixture, replays its failure, and returns its diagnosis.
fn diagnose(kernel: &Path) -> Vec<String> {
    let (sandbox, text) = (Sandbox::new(), fs::read_to_string(kernel).unwrap());
    let manifest = kernel.with_extension("toml");
    let arguments = match text.lines().find_map(|line| line.strip_prefix("// scheme: ")) {
        Some(scheme) if !manifest.exists() => vec![kernel.to_str().unwrap(), "--scheme", scheme],
        _ => vec![manifest.to_str().unwrap()],
    };
    // Only the default profile has the largest launches.
    let profile = if text.contains("65,535") { "default" } else { "quick" };
    sandbox.run([&["run", "--profile", profile], &arguments[..]].concat()).exits(1);
    let result = sandbox.only_result();

    let folder = format!("qconform.out/{}", result.replay.as_ref().unwrap());
    sandbox.run(["replay", &folder]).exits(1);
    let fixed = sandbox.write(kernel.file_name().unwrap(), fix(&text));
    sandbox.run(["replay", &folder, "--kernel", fixed.to_str().unwrap()]).exits(0);
    assert_eq!(sandbox.only_result(), result, "a replay leaves the run's results alone");
    // How many outputs a cause was tried on depends on the device's workgroups.
    result
        .diagnosis
        .iter()
        .filter_map(|line| line.split(", on all ").next())
        .map(str::to_owned)
        .collect()
}

fn diagnoses(extension: &str) -> String {
    let files = fs::read_dir(fixture("faults")).unwrap().map(|file| file.unwrap().path());
    let mut kernels: Vec<_> = files.filter(|path| path.extension().unwrap() == extension).collect();
    kernels.sort();
    let section = |kernel: &Path| {
        let name = kernel.file_name().unwrap().display().to_string();
        [vec![name], diagnose(kernel)].concat().join("\n  ")
    };
    kernels.iter().map(|kernel| section(kernel)).collect::<Vec<_>>().join("\n")
}

#[test]
fn wgsl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("wgsl"));
}

#[test]
fn glsl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("comp"));
}

#[test]
fn opencl_faults_get_their_causes() {
    insta::assert_snapshot!(diagnoses("cl"));
}

#[test]
fn a_folder_of_format_1_still_replays() {
    let folder = fixture("replay-1");
    Sandbox::new().run(["replay".as_ref(), folder.as_os_str()]).exits(1).says("elements wrong");
}

#[test]
fn a_folder_that_is_none_is_refused() {
    Sandbox::new().run(["replay", "."]).exits(2).says("replay.json");
}

#[cfg(unix)]
#[test]
fn a_folder_starts_no_program_by_itself() {
    let sandbox = Sandbox::new();
    let program = ["--exec", "sh", "--exec-arg", "-c", "--exec-arg", "touch started; exit 3"];
    sandbox
        .run([&["run", "--scheme", "f32", "--profile", "quick"], &program[..]].concat())
        .exits(1)
        .says("qconform replay --exec PROGRAM qconform.out/");
    let folder = format!("qconform.out/{}", sandbox.only_result().replay.unwrap());
    fs::remove_file(sandbox.join("started")).unwrap();

    sandbox.run(["replay", &folder]).exits(2).says("--exec PROGRAM");
    assert!(!sandbox.join("started").exists());
    sandbox.run([&["replay", &folder], &program[..]].concat()).exits(1);
    sandbox.run(["replay", &folder, "--exec", "cat"]).exits(0);
}

const GATHER: &str = "#version 450
layout(binding = 0) readonly buffer Src { uint src[]; };
layout(binding = 1) readonly buffer Ids { uint ids[]; };
layout(binding = 2) writeonly buffer Dst { uint dst[]; };
layout(push_constant) uniform Params { uint cols, ne2, src_batch, ids_at, ids_ne1, dst_batch; };
void main() {
    uint n = gl_WorkGroupID.x, batch = gl_WorkGroupID.y;
    uint row = ids[ids_at + batch % ids_ne1 * gl_NumWorkGroups.x + n];
    for (uint col = gl_WorkGroupID.z; col < cols; col += 4)
        dst[batch * dst_batch + n * cols + col] = src[batch * src_batch + row * cols + col];
}";
const GATHER_CALL: &str = r#"op = "get_rows"
scheme = "f32"
bind = ["src", "ids", "dst"]
groups = ["ids.ne0", "ne2", "4"]
[set]
cols = "cols"
ne2 = "ne2"
src_batch = "src.nb2 / 4"
ids_at = "ids.offset / 4"
ids_ne1 = "ids.ne1"
dst_batch = "dst.nb2 / 4"
"#;

/// The diagnosis of a kernel with one fault, and what the run printed.
fn with_fault(source: &str, call: &str, right: &str, wrong: &str) -> (String, common::Ended) {
    let sandbox = Sandbox::new();
    sandbox.write("k.comp", source.replace(right, wrong));
    sandbox.write("k.toml", format!("kernel = \"k.comp\"\n{call}"));
    let ended = sandbox.run(["run", "k.toml", "--profile", "quick"]);
    ended.exits(1);
    (sandbox.only_result().diagnosis.join("\n"), ended)
}

#[test]
fn faults_that_look_alike_in_small_shapes_are_told_apart() {
    for (right, wrong, cause) in [
        ("ids_at +", "", "ids.offset is ignored"),
        ("ids_at +", "ids_at / 4 +", "ids.offset is divided by 4"),
        ("batch % ids_ne1", "batch", "ids is not broadcast"),
        ("batch % ids_ne1", "batch / (ne2 / ids_ne1)", "ids is broadcast by division"),
        ("row * cols", "n * cols", "ids is ignored"),
        ("row * cols", "(row + 1) * cols", "an index is taken as 1 too large"),
        (
            "    for (uint col",
            "    if (n > 0 && row == ids[ids_at + batch % ids_ne1 * gl_NumWorkGroups.x + n - 1]) return;\n    for (uint col",
            "a row is skipped if its index repeats the one before",
        ),
        ("+ n];", "+ n + 1];", "ids is read one element too late"),
        ("* src_batch", "* dst_batch", "dst.nb2 is used in place of src.nb2"),
    ] {
        let (found, ended) = with_fault(GATHER, GATHER_CALL, right, wrong);
        assert!(found.contains(&format!("as if {cause}")), "no {cause:?} in:\n{found}");
        assert!(!found.contains("ids.ne1 is 2 and"), "{found}");
        ended.says("source row");
    }
}

#[test]
fn a_spoilt_index_is_not_taken_for_a_wrong_address() {
    let (found, _) =
        with_fault(GATHER, GATHER_CALL, "row * cols", "(row % 3 == 2 ? 0 : row) * cols");
    assert!(!found.contains("cause: "), "{found}");
}

#[test]
fn lost_columns_are_named_in_the_shortest_row_that_loses_any() {
    let source =
        fix(&fs::read_to_string(fixture("faults/only_first_subgroup_summed.comp")).unwrap());
    let call = "op = 'mat_vec'\nscheme = 'q8_0'\nbind = ['src', 'x', 'dst']\nset = { cols = 'cols' }\ngroups = 'rows'";
    let (found, _) = with_fault(&source, call, "col < cols", "col < min(cols, 1472)");
    assert!(
        found.contains("as if the columns from number 1,472 on are left out of the sum"),
        "{found}"
    );
}

/// The diagnosis of an OpenCL copy of f32 rows that does this once there are six rows or more.
fn of_many_rows(statement: &str, flags: &[&str]) -> (Sandbox, qconform_reports::JobResult) {
    let sandbox = Sandbox::new();
    let kernel = "kernel void copy(global const uint *src, volatile global uint *dst) {
        size_t at = get_global_id(1) * get_global_size(0) + get_global_id(0);
        dst[at] = src[at];
        if (get_global_size(1) >= 6) STATEMENT;
    }";
    sandbox.write("k.cl", kernel.replace("STATEMENT", statement));
    sandbox.write("k.toml", "kernel = 'k.cl'\nscheme = 'f32'\nbind = ['src', 'dst']\nthreads = ['cols', 'rows']\nlocal = [1, 1]");
    sandbox.run([&["run", "k.toml", "--profile=quick"], flags].concat()).exits(1);
    let result = sandbox.only_result();
    (sandbox, result)
}

#[test]
fn a_crash_is_shrunk_and_replayed() {
    let (sandbox, result) = of_many_rows("dst[1L << 45] = 0", &[]);
    assert_eq!(result.diagnosis, ["when: in a launch of 6 rows of 1 block"]);
    let folder = format!("qconform.out/{}", result.replay.unwrap());
    assert_eq!(fs::read(sandbox.join(&folder).join("blocks.bin")).unwrap().len(), 6 * 4);
    sandbox.run(["replay", &folder]).exits(1).says("crashed");
}

#[test]
fn a_timeout_names_its_launch() {
    let (_, result) = of_many_rows("for (;;) dst[at]++", &["--timeout=3"]);
    let words = result.diagnosis[0].strip_prefix("when: in a launch of ").unwrap();
    assert!(words.split(' ').next().unwrap().parse::<u32>().unwrap() >= 6, "{words}");
}
