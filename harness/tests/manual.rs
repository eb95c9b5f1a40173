//! Follows the manual's worked examples as a reader would.

mod common;

use std::fs;

use common::Sandbox;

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
    sandbox.write("q8_0.wgsl", blocks("tutorial.md")[0].strip_prefix("wgsl\n").unwrap());
    sandbox.run(["run", "q8_0.wgsl", "--scheme=q8_0"]).exits(1);
    // The page names the folder as it is on lavapipe.
    let (failures, saved) = (sandbox.join("qconform.out"), sandbox.only_result().replay.unwrap());
    fs::rename(failures.join(saved), failures.join("failures/q8_0-q8_0/wgpu-llvmpipe")).unwrap();
    assert_eq!(follow_in(&sandbox, "triage.md", &[], &["q8_0.wgsl"]), 2);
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
    let (mut names, mut commands) = (shown.iter(), 0);
    for block in blocks(page) {
        match block.split_once('\n').unwrap() {
            ("wgsl" | "c" | "toml", code) => drop(sandbox.write(names.next().unwrap(), code)),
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

/// Runs the first line. Each of the others, but for `...`, must be in the output.
fn run(sandbox: &Sandbox, transcript: &str) {
    let (command, shown) = transcript.split_once('\n').unwrap();
    let ended = sandbox.run(command.strip_prefix("$ qconform ").unwrap().split(' '));
    ended.exits(shown.contains("FAIL").into());
    for line in shown.lines().filter(|line| line.trim() != "...") {
        ended.says(line);
    }
}
