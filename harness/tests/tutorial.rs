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

/// Saves a page's listings as the files `shown`, makes its changes to those and to the files
/// `written` by its commands, and counts the commands.
fn follow(page: &str, shown: &[&str], written: &[&str]) -> (Sandbox, usize) {
    let page = fs::read_to_string(common::root().join("docs").join(page)).unwrap();
    let sandbox = Sandbox::new();
    let (mut names, mut commands) = (shown.iter(), 0);
    for block in page.replace("\r\n", "\n").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("wgsl" | "c" | "toml", code) => drop(sandbox.write(names.next().unwrap(), code)),
            ("diff", change) => edit(&sandbox, &[shown, written].concat(), change),
            ("console", transcript) => {
                run(&sandbox, transcript);
                commands += 1;
            }
            // An outline, or commands that install something.
            ("text" | "sh", _) => {}
            (language, _) => panic!("nothing checks a block of {language:?}"),
        }
    }
    (sandbox, commands)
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
