//! Writes the reports of made-up runs into a folder, for the browser tests and for work on the page.

#[path = "../tests/reports/sample.rs"]
mod sample;

use std::path::PathBuf;

use qconform_reports::internal::{LeftOut, OutputMap, RunRecord, ShapeCounts};
use qconform_reports::{FileError, Run, Triage};

fn main() -> Result<(), FileError> {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("usage: sample_reports FOLDER"));
    sample::mixed().write_folder(&folder.join("mixed"))?;
    sample::hostile().write_folder(&folder.join("hostile"))?;
    sample::large().write_folder(&folder.join("large"))?;
    products().write_folder(&folder.join("products"))?;
    Run::default().write_folder(&folder.join("empty"))
}

/// Two joined runs: a mat-vec that was probed at half its positions, and a product with a bad tile.
fn products() -> RunRecord {
    let device = sample::llvmpipe();
    let run = |op: &str| {
        let job = sample::wrong(sample::pass(&format!("{op}.comp"), op, "q4_0", &device));
        RunRecord::from(sample::run(std::slice::from_ref(&device), vec![job]))
    };
    let (mut vector, mut matrix) = (run("mat_vec"), run("mat_mul"));
    vector.profile = "quick".to_owned();
    vector.left_out.push(LeftOut {
        reason: "opencl has no device".to_owned(),
        jobs: (0..9).map(|n| format!("opencl/k{n}.cl/q8_0")).collect(),
    });
    let job = &mut vector.results[0];
    (job.mismatches, job.unprobed) = (793, Some((0..8).collect()));
    job.triage.get_or_insert_default().heat =
        (0..32).map(|at| if at == 20 { 241 } else { 0 }).collect();

    let job = &mut matrix.results[0];
    let tile = Vec::from_iter((0..20 * 12).filter(|index| index % 20 >= 16 && index / 20 >= 8));
    job.output_map = Some(OutputMap::new(
        "20 rows of 2 blocks, 12 columns".to_owned(),
        [20, 12],
        20 * 12,
        &tile,
    ));
    job.shapes = vec![ShapeCounts {
        name: "rows".to_owned(),
        counts: vec![[16, 3, 0], [17, 1, 2], [20, 0, 1]],
    }];
    job.arithmetic = Some("1 to 8 columns: 8-bit x, f32 sum; from 9: f16 sum".to_owned());
    job.arithmetic_by_columns = vec![(1, "8-bit x, f32 sum".to_owned()), (9, "f16 sum".to_owned())];
    job.triage = Some(Triage::default());
    RunRecord::join(vec![matrix, vector]).expect("they have one generator")
}
