//! Follows the manual's worked examples as a reader would.

mod common;

use std::fs;

use common::{Ended, Sandbox, fixture};

#[test]
fn the_readme_shows_the_real_failure_of_the_tutorials_kernel() {
    let sandbox = Sandbox::new();
    sandbox.write("q8_0.wgsl", listing("tutorial.md", "wgsl"));
    run(&sandbox, &listing("../README.md", "console"));
}

#[test]
fn the_tutorial_does_what_it_says() {
    let (sandbox, commands) = follow("tutorial.md", &["q8_0.wgsl"], &["q8_0.toml"]);
    assert_eq!(commands, 5);
    assert!(sandbox.read("junit.xml").contains("q8_0.wgsl"));
}

#[test]
fn the_worked_products_do_what_they_say() {
    let files = ["mat_vec_q8_0.wgsl", "mat_mul.cl", "mat_mul.toml"];
    let (sandbox, commands) = follow("products.md", &files, &[]);
    assert_eq!(commands, 4);
    let manifest = sandbox.read("mat_vec_q8_0.toml");
    assert!(manifest.contains("k = \"cols\"") && manifest.contains("m = \"rows\""), "{manifest}");
}

#[test]
fn the_worked_example_of_exact_sums_does_what_it_says() {
    assert_eq!(follow("tolerance.md", &["dot.wgsl", "dot.toml"], &[]).1, 2);
}

#[test]
fn the_page_on_a_failed_run_does_what_it_says() {
    let sandbox = Sandbox::new();
    sandbox.write("q8_0.wgsl", listing("tutorial.md", "wgsl"));
    sandbox.run(["run", "q8_0.wgsl", "--scheme=q8_0"]).exits(1);
    // The page names the folder as it is on lavapipe.
    let (failures, saved) = (sandbox.join("qconform.out"), sandbox.only_result().replay.unwrap());
    fs::rename(failures.join(saved), failures.join("failures/q8_0-q8_0/wgpu-llvmpipe")).unwrap();
    assert_eq!(follow_in(&sandbox, "triage.md", &[], &["q8_0.wgsl"]), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn the_page_on_engines_does_what_it_says() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(common::ggml(), sandbox.join("build")).unwrap();
    assert_eq!(follow_in(&sandbox, "engines.md", &["ggml.toml"], &[]), 2);
    sandbox.run(["run", "ggml.toml", "--list"]).exits(0).says("integer-dot");
}

/// `python/tests/test_manual.py` runs the test that the page shows.
#[test]
fn the_page_on_python_does_what_it_says() {
    assert_eq!(follow("python.md", &["mine.py", "test_mine.py"], &[]).1, 2);
}

/// The tests need no GPU, so the page's manifest and fix are applied to a twin of its kernel.
#[test]
fn the_page_on_cuda_does_what_it_says_with_its_kernels_twin_in_opencl() {
    let sandbox = Sandbox::new();
    sandbox.write("mat_vec.cl", sandbox.read(fixture("cuda/mat_vec_twin.cl")));
    sandbox.write("mat_vec.toml", listing("cuda.md", "toml").replace(".cu", ".cl"));
    let ended = sandbox.run(["run", "mat_vec.toml"]);
    let transcript = listing("cuda.md", "console");
    let findings = transcript.lines().filter(|line| line.starts_with("  "));
    let findings = Vec::from_iter(findings.filter(|line| !line.starts_with("  replay")));
    assert!(!findings.is_empty());
    shows(ended.exits(1), &findings.join("\n"));
    edit(&sandbox, &["mat_vec.cl"], &listing("cuda.md", "diff"));
    shows(sandbox.run(["run", "mat_vec.toml"]).exits(0), "PASS mat_vec.cl  q8_0  opencl ...");
}

/// The first block of code that a page has in a language.
fn listing(page: &str, language: &str) -> String {
    let code = |block: &String| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned());
    blocks(page).iter().find_map(code).unwrap()
}

/// A page's blocks of code, each with its language on the first line.
fn blocks(page: &str) -> Vec<String> {
    let page = fs::read_to_string(common::root().join("docs").join(page)).unwrap();
    page.replace("\r\n", "\n").split("```").skip(1).step_by(2).map(str::to_owned).collect()
}

fn follow(page: &str, shown: &[&str], written: &[&str]) -> (Sandbox, usize) {
    let sandbox = Sandbox::new();
    let commands = follow_in(&sandbox, page, shown, written);
    (sandbox, commands)
}

/// Saves a page's listings as the files `shown`, makes its changes to those and to the files
/// `written` by its commands, and counts the commands.
fn follow_in(sandbox: &Sandbox, page: &str, shown: &[&str], written: &[&str]) -> usize {
    // A page opens with a command, and lists the files of that command further down.
    let is_listing = |language| ["wgsl", "c", "python", "toml"].contains(&language);
    let blocks = blocks(page);
    let blocks = Vec::from_iter(blocks.iter().map(|block| block.split_once('\n').unwrap()));
    let listings = Vec::from_iter(blocks.iter().filter(|(language, _)| is_listing(*language)));
    assert_eq!(listings.len(), shown.len());
    for (name, (_, code)) in shown.iter().zip(listings) {
        sandbox.write(name, code);
    }
    let mut commands = 0;
    for &block in &blocks {
        match block {
            (language, _) if is_listing(language) => {}
            ("diff", change) => edit(sandbox, &[shown, written].concat(), change),
            ("console", transcript) => {
                run(sandbox, transcript);
                commands += 1;
            }
            // An outline, or commands that install something.
            ("text" | "sh", _) => {}
            (language, _) => panic!("nothing checks a block of {language:?}"),
        }
    }
    commands
}

/// Applies a change to the first of the files that holds its old lines.
fn edit(sandbox: &Sandbox, files: &[&str], change: &str) {
    let side = |sign| change.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>();
    let (old, new) = (side('-').join("\n"), side('+').join("\n"));
    let file = files.iter().find(|file| sandbox.read(file).contains(&old)).expect(&old);
    let text = sandbox.read(file);
    assert_eq!(text.matches(&old).count(), 1, "{old:?} in {text}");
    sandbox.write(file, text.replace(&old, &new));
}

/// Runs the first line. The others are its output.
fn run(sandbox: &Sandbox, transcript: &str) {
    let (command, shown) = transcript.split_once('\n').unwrap();
    let ended = sandbox.run(command.strip_prefix("$ qconform ").unwrap().split(' '));
    shows(ended.exits(shown.contains("FAIL").into()), shown);
}

/// Each line must be a whole line of the output, in which `...` stands for any text.
#[track_caller]
fn shows(ended: &Ended, shown: &str) {
    let output = format!("{}{}", ended.stdout, ended.stderr);
    for line in shown.lines() {
        // The pages name lavapipe, and a test takes the best device that its machine has.
        let line = line.replace("llvmpipe", "...");
        let pattern = Vec::from_iter(line.split("...").map(globset::escape)).join("*");
        let pattern = globset::Glob::new(&pattern).unwrap().compile_matcher();
        assert!(output.lines().any(|own| pattern.is_match(own)), "no {line:?} in {ended}");
    }
}
