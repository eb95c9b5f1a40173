//! Sources: worked examples, refusals, and random programs held against the system's `cpp`.

use std::fs;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

/// Saves the files under an awkward path. The first is the kernel.
fn saved(files: &[(&str, &str)], defines: &[&str]) -> (TempDir, Kernel) {
    let folder = TempDir::with_prefix("noyau é ").unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let path = folder.path().join(files[0].0);
    let kernel = Kernel {
        include: vec![folder.path().join("include")],
        defines: defines.iter().map(|define| define.to_string()).collect(),
        ..Kernel::bare(&path, Language::of(&path).unwrap())
    };
    (folder, kernel)
}

fn text(source: &Source) -> &str {
    let Code::Text(text) = &source.code else { panic!("not text") };
    text
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn cpp(path: &Path, defines: &[String]) -> Result<String, String> {
    let mut command = Command::new("cpp");
    command.args(["-P", "-undef", "-nostdinc", "-w", "-x", "c"]);
    command.args(defines.iter().map(|define| format!("-D{define}")));
    let output = command.arg(path).output().expect("these tests need `cpp`");
    let text = |bytes| words(&String::from_utf8_lossy(bytes));
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// The words that a compiler is left with, after our part and its own preprocessor.
fn compiled(kernel: &Kernel) -> Result<String, String> {
    let source = Source::load(kernel).map_err(|error| error.to_string())?;
    if kernel.language == Language::Wgsl {
        return Ok(words(text(&source)));
    }
    // In a folder of its own, an include that was left in cannot be found.
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("spliced");
    fs::write(&path, text(&source)).unwrap();
    cpp(&path, &kernel.defines)
}

#[test]
fn in_cuda_only_headers_below_the_compilers_own_folders_are_left_to_it() {
    let main = "#include \"own.cuh\"\n#include \"cuda_fp16.h\"\n#include<cuda/std/array>";
    let (_folder, kernel) = saved(&[("main.cu", main), ("own.cuh", "own")], &[]);
    let source = Source::load(&kernel).unwrap();
    assert_eq!(text(&source), "own\n#include <cuda_fp16.h>\n#include <cuda/std/array>\n");
    assert_eq!(first_inclusion(text(&source), Some(Language::Cuda)), None);
    assert_eq!(first_inclusion(text(&source), Some(Language::OpenclC)), Some(2));
    for outside in ["<../gone.h>", "</gone.h>", "\"a/../../gone.h\"", "MACRO"] {
        let main = format!("#include {outside}");
        assert!(Source::load(&saved(&[("main.cu", &main)], &[]).1).is_err(), "{outside}");
        assert_eq!(first_inclusion(&main, Some(Language::Cuda)), Some(1), "{outside}");
    }
}

/// Checks both routes. An expected error is given by a part of its message.
#[track_caller]
fn check(main: &str, others: &[(&str, &str)], defines: &[&str], expected: Result<&str, &str>) {
    for name in ["main.wgsl", "main.cl"] {
        let (_folder, kernel) = saved(&[&[(name, main)], others].concat(), defines);
        match (compiled(&kernel), expected) {
            (Err(error), Err(part)) => assert!(error.contains(part), "{name}: {error}"),
            (actual, _) => assert_eq!(actual.as_deref().map_err(|e| &**e), expected, "{name}"),
        }
    }
}

#[test]
fn includes_are_found_beside_their_file_and_then_in_the_folders() {
    let files = [
        ("sub/a.h", "#include \"b.h\"\n#include <c.h>"),
        ("sub/b.h", "near"),
        ("sub/c.h", "wrong"),
        ("include/b.h", "wrong"),
        ("include/c.h", "far"),
    ];
    check("  #  include \"sub/a.h\" // why\nend", &files, &[], Ok("near far end"));
}

#[test]
fn a_missing_include_or_a_cycle_fails_only_in_an_active_branch() {
    let missing = "#ifdef A\n#include \"gone.h\"\n#endif\nend";
    check(missing, &[], &[], Ok("end"));
    check(missing, &[], &["A"], Err("cannot find the included file gone.h"));
    let guarded = [("g.h", "#ifndef G\n#define G\n#include \"gone.h\"\n#endif")];
    check("#include \"g.h\"\nend", &guarded, &["G"], Ok("end"));
    let cycle = [("a.h", "#include \"b.h\""), ("b.h", "#include \"a.h\"")];
    let main = "#ifdef A\n#include \"a.h\"\n#endif\nend";
    check(main, &cycle, &[], Ok("end"));
    check(main, &cycle, &["A"], Err("include cycle: "));
}

#[test]
fn guarded_files_are_read_once_even_when_they_include_each_other() {
    let files = [
        ("a.h", "#pragma once\n#include \"b.h\"\na"),
        ("b.h", "#if !defined(B)\n#define B\n#include \"./a.h\"\nb\n#endif"),
    ];
    let main = "#ifdef A\n#include \"a.h\"\n#endif\n#include \"b.h\"\n#include \"a.h\"";
    check(main, &files, &["A"], Ok("b a"));
    check(main, &files, &[], Ok("a b"));
}

#[test]
fn a_web_of_guarded_headers_does_not_explode() {
    let includes: String = (0..30).map(|n| format!("#include \"{n}.h\"\n")).collect();
    let header = |n| (format!("{n}.h"), format!("#ifndef H{n}\n#define H{n}\n{includes}x\n#endif"));
    let headers: Vec<_> = (0..30).map(header).collect();
    let files: Vec<_> = headers.iter().map(|(name, text)| (&**name, &**text)).collect();
    check(&format!("#if 1\n{includes}#endif"), &files, &[], Ok(&["x"; 30].join(" ")));
}

#[test]
fn a_macro_can_name_the_included_file() {
    let files = [("a.h", "a"), ("b.h", "b")];
    let main = "#ifndef PART\n#define PART \"a.h\"\n#endif\n#include PART";
    check(main, &files, &[], Ok("a"));
    check(main, &files, &["PART=\"b.h\""], Ok("b"));
    check("#include PART", &files, &[], Err("needs a file name in quotes"));

    let either = "#if A\n#define P \"a.h\"\n#else\n#define P \"b.h\"\n#endif\n#include P";
    let (_folder, kernel) = saved(&[("k.cl", either), files[0], files[1]], &["A"]);
    assert!(compiled(&kernel).unwrap_err().contains("depends on a condition"));
}

#[test]
fn comments_hide_directives_and_strings_hide_comments() {
    let main = "/*\n#include \"gone.h\"\n*/ // \\\n#include \"gone.h\"\n\"/*\"\n#include \"a.h\"";
    let (_folder, kernel) = saved(&[("k.cl", main), ("a.h", "a")], &[]);
    assert_eq!(compiled(&kernel).unwrap(), "\"/*\" a");

    let main = "/* /* */\n#error N\n*/ 1-N // N \\\n#undef N\nN";
    let (_folder, kernel) = saved(&[("k.wgsl", main)], &["N=-1"]);
    assert_eq!(compiled(&kernel).unwrap(), "/* /* */ #error N */ 1- -1 // N \\ N");
}

#[test]
fn lines_lead_back_to_their_files_in_sources_saved_on_windows() {
    for name in ["k.wgsl", "k.COMP"] {
        let main = "\u{feff}first\r\n#include \"a.h\"\r\n/* a\r\nb */ last";
        let header = "\u{feff}#pragma once\r\n#define A \\\r\n1\r\n#line 70\r\ninner\r\n";
        let (_folder, kernel) = saved(&[(name, main), ("a.h", header)], &[]);
        let source = Source::load(&kernel).unwrap();
        assert!(
            text(&source).starts_with("first\n") && !text(&source).contains(['\r', '\u{feff}'])
        );
        for (word, file, line) in [("first", name, 1), ("inner", "a.h", 5), ("last", name, 4)] {
            let at = text(&source).lines().position(|line| line.ends_with(word)).unwrap();
            assert_eq!(source.origin(at + 1), (&*kernel.path.with_file_name(file), line));
        }
    }
}

#[test]
fn bad_wgsl_is_refused_at_its_line() {
    let long = format!("#define M {}\n", "x".repeat(1 << 20));
    let chain: String = (0..200).map(|n| format!("#define M{n} M{}\n", n + 1)).collect();
    for (main, expected) in [
        (long + &"M ".repeat(17), ":2: error: macros expand to over 16 MiB"),
        (format!("{chain}M0"), ":201: error: macro `M0` nests"),
        (format!("#if {}", "(".repeat(9999)), ":1: error: the condition nests"),
        ("\n#if 1\n".into(), ":2: error: this `#if` has no `#endif`"),
        ("#endif".into(), ":1: error: `#endif` without `#if`"),
        ("#if 1\n#else\n#elif 1".into(), ":3: error: `#elif` after `#else`"),
        ("#if 1 / 0\n#endif".into(), "division by zero"),
        ("#define F(x) x".into(), "`F` has parameters"),
        ("#import a".into(), "unknown directive `#import`"),
        ("f\0n\0".into(), "save it as UTF-8"),
    ] {
        let error = compiled(&saved(&[("k.wgsl", &main)], &[]).1).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_macro_that_doubles_at_each_level_is_refused_where_it_is_used() {
    let doubling: String = (0..40).map(|n| format!("#define M{n} M{0} M{0}\n", n + 1)).collect();
    let refusal = "macro `M0` expands to over 100000 others";
    check(&format!("{doubling}M0"), &[], &[], Err(&format!(":41: error: {refusal}")));
    let branch = format!("{doubling}#ifdef A\nM0\n#endif\nM38");
    check(&branch, &[], &["A"], Err(refusal));
    check(&branch, &[], &[], Ok("M40 M40 M40 M40"));

    let with_parameters = doubling.replace(" M", "(x) M").replace("e(x)", "e") + "M0(1)";
    let (_folder, kernel) = saved(&[("k.cl", &with_parameters)], &[]);
    assert!(Source::load(&kernel).unwrap_err().to_string().contains(refusal));
}

#[test]
fn includes_that_double_at_each_level_are_refused() {
    let header = |n| (format!("{n}.h"), format!("#include \"{}.h\"\n", n + 1).repeat(2));
    let headers: Vec<_> = (0..40).map(header).chain([("40.h".into(), String::new())]).collect();
    let files: Vec<_> = headers.iter().map(|(name, text)| (&**name, &**text)).collect();
    check("#include \"0.h\"", &files, &[], Err("the includes add up to more than"));
}

#[test]
fn dependencies_are_known_when_loading_fails() {
    let (folder, kernel) =
        saved(&[("k.wgsl", "#include \"a.h\""), ("a.h", "#include \"gone.h\"")], &[]);
    let expected = ["k.wgsl", "a.h", "gone.h", "include/gone.h"];
    assert_eq!(dependencies(&kernel), expected.map(|name| folder.path().join(name)));
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = "[0-9]|[0-9]u|0x[1-9a-f]|017|[A-D]|defined [A-D]|defined\\([A-D]\\)";
    leaf.prop_recursive(4, 16, 3, |inner| {
        let sign = "[-+*&|^<>]|&&|\\|\\||[<>=!]=|[/%] 3 \\+";
        prop_oneof![
            4 => (inner.clone(), sign, inner.clone()).prop_map(|(a, s, b)| format!("{a} {s} {b}")),
            1 => ("[-+!~]", inner.clone()).prop_map(|(sign, a)| format!("{sign} ({a})")),
            1 => (inner.clone(), "<<|>>").prop_map(|(a, sign)| format!("(({a}) {sign} 2)")),
            1 => [inner.clone(), inner.clone(), inner].prop_map(|[a, b, c]| format!("{a} ? {b} : {c}")),
        ]
    })
}

fn program() -> impl Strategy<Value = String> {
    let line = prop_oneof![
        "[A-D] [a-z] [A-D] 1A A1\n",
        "#define [A-D] (\\\\\n)?([0-9]|[A-D]|\\([A-D] - [A-D]\\))( /\\* c \\*/)?\n",
        "#undef [A-D]\n",
        "#include \"[0-2]\\.h\"\n",
    ];
    let lines = |line| prop::collection::vec(line, 0..5).prop_map(|lines: Vec<_>| lines.concat());
    lines(line.boxed()).prop_recursive(3, 16, 3, move |inner| {
        let test = prop_oneof!["#ifn?def [A-D]", expression().prop_map(|e| format!("#if {e}"))];
        (test, expression(), [inner.clone(), inner.clone(), inner.clone(), inner]).prop_map(
            |(test, other, [a, b, c, d])| {
                format!("{test}\n{a}#elif {other}\n{b}#else\n{c}#endif // e\n{d}")
            },
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(48, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn conditions_agree_with_cpp(tests in prop::collection::vec(expression(), 20)) {
        let branch = |test| format!("#if {test}\nyes\n#else\nno\n#endif\n");
        let main: String = tests.iter().map(branch).collect();
        let (_folder, kernel) = saved(&[("k.wgsl", &main)], &["A", "B=A - 3", "C=2u"]);
        prop_assert_eq!(compiled(&kernel).unwrap(), cpp(&kernel.path, &kernel.defines).unwrap());
    }

    #[test]
    fn programs_agree_with_cpp([main, a, b, c] in [program(), program(), program(), program()]) {
        let a = format!("#pragma once\n{a}");
        let b = format!("#ifndef GUARD\n#define GUARD\n{b}#endif\n");
        let c = c.replace("2.h", "0.h");
        for name in ["k.wgsl", "k.cl"] {
            let files = [(name, &*main), ("0.h", &a), ("1.h", &b), ("2.h", &c)];
            let (_folder, kernel) = saved(&files, &["A=2"]);
            let expected = cpp(&kernel.path, &kernel.defines).unwrap();
            prop_assert_eq!(compiled(&kernel).unwrap(), expected, "{}", name);
        }
    }

    #[test]
    fn any_text_keeps_its_line_map(main in "(#(if|else|endif|define|include)|[ \n\\\\\"'/*()A1é]){0,30}") {
        for name in ["k.wgsl", "k.cl"] {
            if let Ok(source) = Source::load(&saved(&[(name, &main)], &[]).1) {
                prop_assert_eq!(source.lines.len(), text(&source).lines().count());
            }
        }
    }
}
