//! The text of each view. `tests/page.test.js` tries the HTML report in a browser.

use std::path::Path;

use insta::assert_snapshot;
use qconform_reports::*;

use crate::sample::{self, llvmpipe};

fn terminal_text(run: &Run, out: &str) -> String {
    let jobs = run.results.iter().map(|job| terminal::failure(job, Path::new(out)));
    jobs.chain([terminal::summary(run)]).collect::<Vec<_>>().join("\n")
}

#[test]
fn every_outcome_in_every_text_view() {
    let run = sample::mixed();
    assert_snapshot!("terminal", terminal_text(&run, "qconform.out"));
    assert_snapshot!("snapshot", snapshot(&run, "wgpu", "dequant"));
    assert_snapshot!("junit", junit(&run));
    assert_snapshot!("markdown", markdown(&run));
    assert_snapshot!("annotations", annotations(&run));
}

#[test]
fn a_snapshot_does_not_depend_on_the_device_or_the_order() {
    let jobs = |device: &Device| ["q4_0", "q8_0"].map(|s| sample::pass("k", "dequant", s, device));
    let mut elsewhere = jobs(&sample::device("wgpu", "GPU", "1"));
    elsewhere.reverse();
    elsewhere[0].verdict = Verdict::Permitted;
    assert_eq!(snapshot_of(&elsewhere), snapshot_of(&jobs(&llvmpipe())));
    assert_eq!(snapshot_of(elsewhere.iter().chain(&jobs(&llvmpipe()))).lines().count(), 2);
}

#[test]
fn a_cause_is_never_shown_without_its_condition() {
    let mut run = sample::mixed();
    run.results[3].diagnosis = vec!["when: only if d < 0".into(), "cause: d is lost".into()];
    assert!(markdown(&run).contains("| d is lost (only if d \\< 0) |"));
}

#[test]
fn the_replay_command_is_one_word_to_a_shell() {
    let command = |out| terminal_text(&sample::mixed(), out);
    assert!(command("it's out").contains(r"qconform replay 'it'\''s out/failures/dequant-q3_k/"));
    assert!(command("-o").contains("qconform replay -- -o/failures/"));
}

#[test]
fn users_text_steers_no_terminal_parser_or_runner() {
    let run = sample::hostile();
    let (terminal, markdown, junit) = (terminal_text(&run, "out"), markdown(&run), junit(&run));
    let annotations = annotations(&run);
    for view in
        [&terminal, &markdown, &junit, &annotations, &html(&run), &snapshot_of(&run.results)]
    {
        assert!(view.contains("onerror"));
        assert!(!view.contains(['\x1b', '\r', '\0', '\u{202e}', '\u{ffff}']), "{view}");
    }
    assert!(!terminal.lines().any(|line| line.trim_start().starts_with("::")), "{terminal}");
    assert!(!terminal.contains("##[") && !annotations.contains("##["), "{terminal}");
    assert_eq!(annotations.lines().count(), 2, "{annotations}");
    assert!(!junit.contains("<img") && !junit.contains("]]>"), "{junit}");
    assert!(!markdown.replace("\\<", "").contains('<'), "{markdown}");
    let row = markdown.lines().find(|line| line.starts_with("| failed")).unwrap();
    assert_eq!(row.replace("\\|", "").matches('|').count(), 7, "{row}");
}

#[test]
fn no_view_shows_an_unfinished_run_as_a_pass() {
    let job = sample::pass("k.wgsl", "dequant", "q4_0", &llvmpipe());
    let run = Run { complete: false, planned: 2, ..sample::run(&[llvmpipe()], vec![job]) };
    for (view, verdict) in [
        (terminal::summary(&run), "NOT JUDGED"),
        (markdown(&run), "qconform: not judged"),
        (html(&run), "<h1>Not judged"),
        (junit(&run), "errors=\"1\""),
        (annotations(&run), "::error"),
    ] {
        assert!(view.contains(verdict) && view.contains("1 of 2 jobs ended"), "{view}");
    }
}

#[test]
fn a_model_run_lists_the_tensors_that_need_attention() {
    let tensor = |name: &str| Tensor {
        name: name.into(),
        scheme: "q6_k".into(),
        scales: 1000,
        covered: true,
        ..Tensor::default()
    };
    let tensors = vec![
        tensor("fine"),
        Tensor { covered: false, ..tensor("left") },
        Tensor { non_finite: 2, subnormal: 990, ..tensor("odd") },
    ];
    let model = Some(Model { path: "m.gguf".into(), tensors });
    let run =
        Run { model, ..sample::run(&[], vec![sample::pass("k", "dequant", "q6_k", &llvmpipe())]) };
    assert_snapshot!(terminal::summary(&run), @r"
    1 tensor that no selected kernel covers:
      - left (q6_k)
    1 tensor with NaN or infinite scales, whose blocks are not judged:
      - odd (2 scales)
    1 tensor with subnormal scales, which a kernel that flushes them loses:
      - odd (q6_k, 99.0%)
    PASSED  1 job: 1 passed (17,104,896 elements, model m.gguf)
    ");
    assert!(html(&run).contains("99.0%") && html(&run).contains("no kernel"));
}

#[test]
fn a_large_run_stays_small() {
    let run = sample::large();
    assert_eq!((run.results.len(), run.count(Outcome::Fail)), (2000, 200));
    assert!(html(&run).len() < 10_000_000, "{} bytes", html(&run).len());
    assert!(markdown(&run).len() < 65_536);
}

#[test]
fn thousands_of_jobs_end_in_a_matrix_that_fits_a_screen() {
    let matrix = |run: Run| {
        let summary = internal::terminal::summary_with_matrix(&run.into());
        summary.rsplit("\n\n").next().unwrap().to_owned()
    };
    assert_snapshot!("matrix", matrix(sample::mixed()));
    let large = matrix(sample::large());
    assert!(large.lines().count() <= 24 && large.contains(" F"), "{large}");
    assert!(large.lines().rev().skip(1).all(|line| line.chars().count() <= 80), "{large}");
}

#[test]
fn an_annotation_has_a_line_only_for_an_error_in_the_file_itself() {
    let line = |log: &str| {
        let mut job = sample::pass("k.comp", "dequant", "q4_0", &llvmpipe());
        (job.verdict, job.outcome) = (Verdict::BuildFailed, Outcome::Fail);
        (job.path, job.log) = (Some("src/k.comp".into()), log.into());
        let text = annotations(&sample::run(&[llvmpipe()], vec![job]));
        text.split_once(",line=").map(|(_, rest)| rest.split(',').next().unwrap().to_owned())
    };
    assert_eq!(line("src/k.comp:3: warning: x\nsrc/k.comp:12: error: y").as_deref(), Some("12"));
    assert_eq!(line("src/q4_k.comp:7: error: y"), None);
    assert_eq!(line("the linker failed"), None);
}
