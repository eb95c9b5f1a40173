//! `qconform vectors`: the files it writes, and what it leaves alone.

mod common;

use std::fs;

use common::{Sandbox, fixture};
use qconform_reference::{Scheme, schemes};
use qconform_vectors::export::Index;

fn names(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.join("v")).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn the_default_set_is_small_and_agrees_with_its_index_and_the_decoder() {
    let sandbox = Sandbox::new();
    sandbox.run(["vectors", "--out", "v"]).exits(0).says("32 schemes");
    let index: Index = serde_json::from_str(&sandbox.read("v/index.json")).unwrap();
    assert_eq!(names(&sandbox).len(), 2 * schemes().len() + 1);
    let mut total = 0;
    for entry in &index.schemes {
        let scheme = Scheme::named(&entry.scheme).unwrap();
        let [blocks, expected] = [&entry.input, &entry.expected].map(|file| {
            let bytes = fs::read(sandbox.join("v").join(&file.file)).unwrap();
            assert_eq!(bytes.len() as u64, file.bytes);
            total += file.bytes;
            bytes
        });
        assert_eq!(entry.suites.iter().map(|suite| suite.blocks).sum::<u64>(), entry.blocks);
        let mut elements = vec![0.0; entry.blocks as usize * scheme.block_len];
        scheme.decode(&blocks, &mut elements);
        assert!(elements.iter().all(|element| element.is_finite()), "{scheme}");
        assert!(elements.iter().flat_map(|element| element.to_le_bytes()).eq(expected), "{scheme}");
    }
    assert!(total < 20_000_000, "{total} bytes");
}

#[test]
fn the_index_keeps_the_form_of_version_1() {
    let sandbox = Sandbox::new();
    sandbox.run(["vectors", "--out", "v", "--scheme", "Q4_K", "--scheme", "q4_k"]).exits(0);
    let stored = fs::read_to_string(fixture("vectors-index-v1.json")).unwrap();
    let [written, stored] = [sandbox.read("v/index.json"), stored]
        .map(|text| serde_json::from_str::<serde_json::Value>(&text).unwrap());
    assert_eq!(written, stored);
}

#[test]
fn writing_again_replaces_our_files_and_no_others() {
    let sandbox = Sandbox::new();
    sandbox.write("v/notes.txt", "mine");
    let [first, second] = ["1", "2"].map(|seed| {
        sandbox.run(["vectors", "--out", "v", "--scheme", "mxfp4", "--seed", seed]).exits(0);
        fs::read(sandbox.join("v/mxfp4.blocks")).unwrap()
    });
    assert!(first != second);
    assert_eq!(names(&sandbox), ["index.json", "mxfp4.blocks", "mxfp4.f32", "notes.txt"]);
}

#[test]
fn what_cannot_be_written_is_refused() {
    let sandbox = Sandbox::new();
    sandbox
        .run(["vectors", "--out", "v", "--profile", "exhaustive"])
        .exits(2)
        .says("over the limit");
    assert!(!sandbox.join("v").exists());
    sandbox.write("file", "");
    sandbox.run(["vectors", "--out", "file"]).exits(2).says("cannot write file");
}
