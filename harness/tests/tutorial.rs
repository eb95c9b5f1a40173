//! Follows `docs/tutorial.md` as a reader would.

mod common;

use std::fs;

use common::Sandbox;

const KERNEL: &str = "q8_0.wgsl";
const MANIFEST: &str = "q8_0.toml";

#[test]
fn the_tutorial_does_what_it_says() {
    let page = fs::read_to_string(common::root().join("docs/tutorial.md")).unwrap();
    let sandbox = Sandbox::new();
    let mut commands = 0;
    for block in page.replace("\r\n", "\n").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("wgsl", code) => drop(sandbox.write(KERNEL, code)),
            ("diff", change) => edit(&sandbox, change),
            ("console", transcript) => {
                run(&sandbox, transcript);
                commands += 1;
            }
            (language, _) => panic!("nothing checks a block of {language:?}"),
        }
    }
    assert_eq!(commands, 5);
    assert!(sandbox.read("junit.xml").contains("q8_0.wgsl"));
}

/// Applies a change to the one file that holds its old lines.
fn edit(sandbox: &Sandbox, change: &str) {
    let side = |sign| change.lines().filter_map(|line| line.strip_prefix(sign)).collect::<Vec<_>>();
    let (old, new) = (side('-').join("\n"), side('+').join("\n"));
    let file = if sandbox.read(KERNEL).contains(&old) { KERNEL } else { MANIFEST };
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
