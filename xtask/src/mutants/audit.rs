//! `cargo xtask mutants --audit`: whether the causes given for mutants hold on cases that their verifier never saw.

use anyhow::Result;
use qconform_reports::{Exit, JobResult, Verdict};

use super::bench::Bench;
use super::language::Mutant;

/// Prints every diagnosis, and then the counts. A refuted claim fails the command.
pub(super) fn run(bench: &Bench, mutants: &[&Mutant], batch_size: usize) -> Result<Exit> {
    let mut wrong = Vec::new();
    for batch in mutants.chunks(batch_size) {
        for (mutant, result) in batch.iter().zip(bench.audit(batch)?) {
            if let Some(result) = result.filter(|result| result.verdict == Verdict::Wrong) {
                println!("{} ({:.1} s)", mutant.key, result.seconds);
                result.diagnosis.iter().chain(&result.notes).for_each(|line| println!("  {line}"));
                wrong.push(result);
            }
        }
    }
    let count = |lines: fn(&JobResult) -> &[String], words: &str| {
        wrong.iter().filter(|result| lines(result).iter().any(|line| line.contains(words))).count()
    };
    let refuted = count(|result| &result.notes, " is refuted");
    println!(
        "\nOf {} mutants, {} were wrong in their first job. {} got a cause, of which {refuted} had a claim that was refuted. \
         {} got \"no pattern found\". The slowest took {:.1} s with its audit.",
        mutants.len(),
        wrong.len(),
        count(|result| &result.diagnosis, "cause: "),
        count(|result| &result.diagnosis, "no pattern found"),
        wrong.iter().map(|result| result.seconds).fold(0.0, f64::max),
    );
    Ok(if refuted == 0 { Exit::Passed } else { Exit::Failed })
}
