//! Manifests: what they mean, how errors are shown, and that no text makes the reader panic.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use qconform_reference::{Deviation, Output};
use tempfile::TempDir;

use super::*;
use crate::case::DST;
use crate::formula::Setting;
use crate::job::{Grid, Item, Reorder};
use crate::source::{FloatControl, FloatMode};

const CALLED: &str = r#"kernel = "k.cl"
scheme = "q4_0"
bind = ["src", "dst"]
threads = "blocks"
"#;

/// A manifest of format 1 that uses every kind of value. Later releases must read it unchanged.
const FORMAT_1: &str = include_str!("../../tests/fixtures/manifest-format-1.toml");

fn folder() -> TempDir {
    let folder = TempDir::with_prefix("manifeste é ").unwrap();
    for name in ["k.cl", "k.wgsl", "q4_0.comp", "q8_0.comp", "decode.py"] {
        fs::write(folder.path().join(name), "count offset scale shape id").unwrap();
    }
    folder
}

fn load_text(folder: &TempDir, text: &str) -> Result<Vec<Job>, InputError> {
    let path = folder.path().join("m.toml");
    fs::write(&path, text).unwrap();
    load(&path, &Options::default())
}

fn ids(jobs: &[Job]) -> Vec<&str> {
    jobs.iter().map(|job| job.id.as_str()).collect()
}

fn kernel(job: &Job) -> &Kernel {
    let SubjectSpec::Kernel(kernel) = &job.subject else { panic!("not a kernel") };
    kernel
}

#[test]
fn a_key_that_no_operation_of_its_variants_uses_gets_a_warning() {
    let warnings = |rest: &str| {
        let jobs = load_text(&folder(), &format!("{CALLED}{rest}")).unwrap();
        let lines = jobs.iter().flat_map(|job| &job.warnings);
        Vec::from_iter(lines.map(|line| line.split_once("m.toml:").unwrap().1.to_owned()))
    };
    assert_eq!(
        warnings("activations = 'f16'\nbroadcast = false\npadding = { src = 4, x = 4 }"),
        [
            "5: `activations` has no effect on `dequant`",
            "6: `broadcast` has no effect on `dequant`",
            "7: `x` has no effect on `dequant`"
        ]
    );
    assert_eq!(
        warnings("op = 'repack'\nprecision = 'f16'"),
        ["6: `precision` has no effect on `repack`"]
    );
    let shared =
        "activations = 'f16'\n[[variant]]\n[[variant]]\nop = 'mat_vec'\nbind = ['src', 'x', 'dst']";
    assert!(warnings(shared).is_empty());
}

#[test]
fn a_manifest_of_format_1_keeps_its_meaning() {
    let folder = folder();
    let jobs = load_text(&folder, FORMAT_1).unwrap();
    assert_eq!(
        ids(&jobs),
        [
            "vulkan/dequant/q8_0.comp/q8_0",
            "vulkan/dequant/q4_0.comp/q4_0",
            "opencl/repack/split:split_Q4_K/q4_k",
            "wgpu/get_rows/k.wgsl/iq4_nl",
        ]
    );
    let [padded, planes, gather] = [1, 2, 3].map(|job| jobs[job].call.as_ref().unwrap());

    assert_eq!(kernel(&jobs[1]).defines, ["BYTES=36", "LIST={1}", "WIDTH=8"]);
    let control = FloatControl { mode: FloatMode::RoundingModeRte, width: 16 };
    assert_eq!(kernel(&jobs[1]).float_controls, [control]);
    assert_eq!((jobs[1].tag, padded.output), (Some(2), Output::F16));
    assert_eq!((padded.block_stride, &padded.field_offsets[..]), (20, &[0, 4][..]));
    assert_eq!(padded.set.keys().collect::<Vec<_>>(), ["*", "@8", "count", "scale", "shape.x"]);
    assert!(matches!(padded.set["scale"].value, Setting::Float(0.5)));
    assert!(matches!(padded.grid.value, Grid::Groups(_)) && padded.zeroed);
    assert_eq!(padded.multiple["dst.offset"], 16);
    assert!(jobs[1].allow.contains(Deviation::F16Flush));
    assert_eq!(jobs.iter().map(|job| job.known.len()).collect::<Vec<_>>(), [1, 0, 1, 0]);

    let steps = vec![
        Reorder::Unshuffle { bits: 4, run: 32 },
        Reorder::Transpose { unit: 16, tile: Some(64) },
    ];
    assert_eq!(planes.bind.value[1], [Item::Plane { of: DST, field: 3, steps }]);
    assert!(matches!(planes.grid.value, Grid::Threads(_)));
    assert_eq!(gather.bind.value[2][0], Item::Table("kvalues_iq4nl".into()));
    assert_eq!((gather.broadcast, gather.maximum["cols"]), (false, 4096));
    assert_eq!(gather.padding["src"], 512);
}

#[test]
fn a_manifest_saved_on_windows_gives_the_same_jobs() {
    let folder = folder();
    let shown = |text: &str| format!("{:?}", load_text(&folder, text).unwrap());
    assert_eq!(shown(&format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n"))), shown(FORMAT_1));
}

#[test]
fn a_decoder_is_found_beside_its_manifest() {
    let folder = folder();
    let text = "exec = 'python3'\nexec_args = ['decode.py', '{SCHEME}', '{a}']\nscheme = 'all'";
    let jobs = load_text(&folder, text).unwrap();
    assert_eq!(jobs.len(), 31);
    let job = jobs.iter().find(|job| job.id == "exec/dequant/decode.py/q4_k").unwrap();
    let SubjectSpec::Exec { program, args } = &job.subject else { panic!("not a program") };
    assert_eq!(program, Path::new("python3"));
    assert_eq!(args, &[folder.path().join("decode.py").to_str().unwrap(), "Q4_K", "{a}"]);

    let jobs = load_text(&folder, "library = 'libq.so'\nsymbol = 'row_{scheme}'\nscheme = 'f16'");
    assert_eq!(ids(&jobs.unwrap()), ["library/dequant/libq.so:row_f16/f16"]);
}

#[test]
fn an_error_is_shown_at_its_line() {
    let folder = folder();
    let error = load_text(&folder, &CALLED.replace("q4_0", "Q4K")).unwrap_err();
    let shown = error.to_string().replace(folder.path().to_str().unwrap(), "DIR");
    insta::assert_snapshot!(shown.replace('\\', "/"), @r#"
    unknown scheme `Q4K`
     --> DIR/m.toml:2:10
      |
    2 | scheme = "Q4K"
      |          ^^^^^
      |
      = help: did you mean `q4_k`?
    "#);
}

/// Each case is lines that replace or join those of `CALLED`, the text that must be pointed at,
/// and a part of the message or its help.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str, &str)] = &[
    ("shceme = 1", "shceme", "did you mean `scheme`?"),
    ("format = 2\nnew_key = 1", "2", "up to format 1"),
    ("op = ", "", "not valid TOML"),
    ("op = 'matvec'", "'matvec'", "did you mean `mat_vec`?"),
    ("op = 3", "3", "takes a string, not an integer"),
    ("kernel = 'K.cl'", "'K.cl'", "did you mean `k.cl`?"),
    ("kernel = 'decode.py'", "'decode.py'", "cannot tell the language"),
    ("scheme = ['q4_0', 'Q4_0']", "'Q4_0'", "listed twice"),
    ("scheme = []", "[]", "names no scheme"),
    ("scheme = { q4k = 1 }", "q4k", "did you mean `q4_k`?"),
    ("scheme = 'iq1_s'\nop = 'scales'", "'iq1_s'", "not defined for iq1_s"),
    ("scheme = '?'", "'?'", "still to be filled in"),
    ("groups = 1", "groups", "give `threads` or `groups`"),
    ("threads = 'blocks * colls'", "colls", "did you mean `cols`?"),
    ("threads = [1, 1, 1, 1]", "[1, 1, 1, 1]", "one to three"),
    ("threads = '1 / 0'", "'1 / 0'", "divided by zero"),
    ("threads = 99999999999", "99999999999", "from 1 to 4294967295"),
    ("threads = 'ids.ne0'", "'ids.ne0'", "means nothing in `dequant`"),
    ("threads = 'tag'", "'tag'", "q4_0 has no tag"),
    ("bind = ['src']", "['src']", "has no `dst`"),
    ("bind = ['src', 'dest']", "'dest'", "did you mean `dst`?"),
    ("bind = ['src', 'x', 'dst']", "'x'", "has no place in `dequant`"),
    ("bind = ['src', 'dst', \"dst\"]", "\"dst\"", "bound already"),
    ("bind = ['src.qs', 'dst']", "['src.qs', 'dst']", "has no `src.d`"),
    ("bind = ['src.q', 'dst']", "'src.q'", "its fields are: d, qs"),
    ("bind = ['src.qs | transpose 3']", "'src.qs | transpose 3'", "3 does not divide the 16"),
    ("bind = ['src.qs | unshuffle 4 0']", "'src.qs | unshuffle 4 0'", "`unshuffle BITS RUN`"),
    ("bind = [['src', 'table:iq2s_grid']]", "'table:iq2s_grid'", "must come first"),
    ("bind = ['table:iq2_s_grid']", "'table:iq2_s_grid'", "did you mean `iq2s_grid`?"),
    ("bind = ['src', 'dst.d']\nop = 'repack'", "['src', 'dst.d']", "has no `dst.qs`"),
    ("bind = ['src.d', 'scales | per 64']\nop = 'scales'", "'scales | per 64'", "group of 32"),
    ("set = { cuont = 1 }", "1", "did you mean `count`?"),
    ("set = { '@x' = 1 }", "'@x'", "names no scalar"),
    ("[set]\nlocal = 64", "64", "move it above"),
    ("defines = ['N={rows}']", "'N={rows}'", "changes from launch to launch"),
    ("defines = ['{Scheme}']", "Scheme", "did you mean `{scheme}`?"),
    ("defines = ['A={']", "'A={'", "has no partner"),
    ("defines = ['-DA']", "'-DA'", "without `-D`"),
    ("options = ['-Iabc']", "'-Iabc'", "name the folder in `include`"),
    ("spec = { 0 = 1 }", "spec", "does not apply to OpenCL"),
    ("symbol = 'f'", "symbol", "does not apply to `kernel`"),
    ("output = 'i32'", "'i32'", "not integers"),
    ("block_stride = 17", "17", "from 18 to 4096"),
    ("field_offsets = { qs = 4 }", "4", "would end at byte 20"),
    ("field_offsets = { qs = 1 }", "{ qs = 1 }", "`d` and `qs` overlap"),
    ("multiple = { rows = 0 }", "0", "from 1 to"),
    ("multiple = { row = 2 }", "row", "did you mean `rows`?"),
    ("padding = { dst = 4 }", "dst", "expected one of: src, x, ids"),
    ("allow = ['f16_flush']", "'f16_flush'", "did you mean `f16-flush`?"),
    ("[variant]", "[variant]", "`[[variant]]`, in double brackets"),
    ("[[known]]\nscheme = 'q4_0'", "[[known]]", "needs a `reason`"),
    ("[[known]]\nreason = 'r'\nscheme = 'q8_0'", "[[known]]", "about no job"),
    ("[[known]]\nreason = 'r'\nverdict = 'exact'", "'exact'", "unknown failing verdict"),
];

#[test]
fn each_error_names_its_place_and_its_remedy() {
    let folder = folder();
    for (lines, culprit, words) in MISTAKES {
        let key = |line: &str| line.split(' ').next().map(str::to_owned);
        let top: Vec<_> =
            lines.lines().take_while(|line| !line.starts_with('[')).map(key).collect();
        let kept: Vec<_> = CALLED.lines().filter(|line| !top.contains(&key(line))).collect();
        let text = format!("{}\n{lines}\n", kept.join("\n"));
        let error = load_text(&folder, &text).expect_err(lines);
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(&text[error.place.clone().unwrap().span], *culprit, "{error}");
    }
}

#[test]
fn a_key_below_a_table_header_is_noticed() {
    let text = CALLED.replace("threads", "[set]\nthreads");
    let error = load_text(&folder(), &text).unwrap_err();
    assert_eq!(error.message, "`threads` has slipped into the table `set`");
}

#[test]
fn a_small_manifest_cannot_describe_endless_jobs() {
    let set: String = (0..200).map(|n| format!("'@{n}' = '{}1'\n", " ".repeat(4000))).collect();
    let text = format!("{CALLED}[set]\n{set}{}", "[[variant]]\n".repeat(10_000));
    assert!(load_text(&folder(), &text).unwrap_err().message.contains("more than 32 MiB"));
}

#[test]
fn a_folder_gives_its_manifests_and_never_hides_a_broken_one() {
    let folder = folder();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    let load = || load(folder.path(), &Options::default());
    write("Cargo.toml", "[dependencies]\nkernel = '1'");
    write("server.toml", "bind = '::1'\n[library]\nname = 'a'");
    write("template.toml", "name = {{name}}");
    write(".git/m.toml", CALLED);
    write("target/m.toml", CALLED);
    write("cache/CACHEDIR.TAG", "");
    write("cache/m.toml", CALLED);
    assert!(load().unwrap_err().message.starts_with("no manifest under"));

    write("a/b/m.TOML", "kernel = '../../k.wgsl'\nscheme = 'Q8_0'");
    write("z.toml", CALLED);
    #[cfg(unix)]
    std::os::unix::fs::symlink(folder.path(), folder.path().join("a/loop")).unwrap();
    assert_eq!(ids(&load().unwrap()), ["wgpu/dequant/k.wgsl/q8_0", "opencl/dequant/k.cl/q4_0"]);

    for broken in ["kernel = k.cl", "kernal = 'k.cl'\nshceme = 'q4_0'", "scheme = 'q4_0'", "k\0"] {
        write("a/broken.toml", broken);
        assert!(load().unwrap_err().to_string().contains("broken.toml"), "{broken}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Words of a good manifest are swapped for others, which keeps most of it valid TOML.
    #[test]
    fn a_damaged_manifest_gives_jobs_or_an_error_with_a_place(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), any::<prop::sample::Index>(), "|[-{}|é0 ]{1,3}|9{5,25}"),
            1..4,
        ),
    ) {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let pieces = FORMAT_1.split_inclusive(|c| !is_word(c));
        let mut pieces: Vec<_> = pieces.map(str::to_owned).collect();
        let words: Vec<_> = FORMAT_1.split(|c| !is_word(c)).filter(|w| !w.is_empty()).collect();
        for (at, word, noise) in edits {
            let piece = at.get_mut(&mut pieces);
            let new = if noise.len() % 2 == 0 { *word.get(&words) } else { &noise };
            *piece = format!("{new}{}", piece.trim_start_matches(is_word));
        }
        let (folder, text) = (folder(), pieces.concat());
        match load_text(&folder, &text) {
            Ok(jobs) => {
                let stored = serde_json::to_string(&jobs).unwrap();
                let read: Vec<Job> = serde_json::from_str(&stored).unwrap();
                prop_assert_eq!(format!("{read:?}"), format!("{jobs:?}"));
            }
            Err(error) => {
                prop_assert!(text.get(error.place.clone().unwrap().span).is_some());
                prop_assert!(error.to_string().contains("m.toml:"));
            }
        }
    }
}
