//! `qconform run --model` reads no more of a large file than its jobs need, and can be stopped.

#![cfg(target_os = "linux")]

mod common;
#[expect(dead_code, reason = "these tests need only the simplest models")]
#[path = "../../vectors/tests/common/mod.rs"]
mod gguf;

use std::fs::File;

use common::{Sandbox, eventually};
use gguf::Gguf;
use qconform_reports::Run;

/// A model with a small F32 tensor, and a sparse tebibyte of F16 that would take hours to read.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let model = Gguf::new().tensor("small", &[8], 0, &[0x3f; 32]);
    let bytes = model.record("huge", &[1 << 12, 1 << 27], 1, 32).bytes();
    let file = File::options().write(true).open(sandbox.write("m.gguf", &bytes)).unwrap();
    file.set_len(bytes.len() as u64 + (1 << 40)).unwrap();
    sandbox
}

const RUN: [&str; 3] = ["run", "--model=m.gguf", "--exec=cat"];

#[test]
fn a_tensor_that_no_job_takes_is_listed_but_not_read() {
    let sandbox = sandbox();
    assert_eq!(sandbox.start("log", RUN.iter().chain(&["--scheme=f32"])).code(), Some(0));
    assert!(sandbox.read("log").contains("huge (f16)"));

    // Joined with a run that did read it, it has that run's count.
    let (unread, mut read) = (sandbox.results(), sandbox.results());
    read.model.as_mut().unwrap().tensors[1].scales = 7;
    let joined = Run::join(vec![unread, read]).unwrap().model.unwrap();
    assert_eq!(joined.tensors.iter().map(|tensor| tensor.scales).collect::<Vec<_>>(), [8, 7]);
}

#[test]
fn a_signal_ends_the_count_of_scales() {
    let sandbox = sandbox();
    let mut run = sandbox.start("log", RUN.iter().chain(&["--scheme=f16", "--junit=j.xml"]));
    eventually("the run has begun", || sandbox.join("j.xml").exists().then_some(()));
    common::signal("TERM", run.0.id());
    assert_eq!(run.code(), Some(2));
    assert!(sandbox.read("j.xml").contains("interrupted"));
}
