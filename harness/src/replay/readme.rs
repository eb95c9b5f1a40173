//! The README of a replay folder, written for someone who has only the folder.

use qconform_reports::Mismatch;
use qconform_reports::terminal::clean;

use super::record::Record;

const LOG_LINES: usize = 30;

pub(super) fn text(
    record: &Record,
    wrong: &[Mismatch],
    violations: &[String],
    log: &str,
) -> String {
    let device = &record.device;
    let mut text = "# A failure found by qconform\n\n".to_owned();
    text += &verbatim([
        format!("job       {}", record.id),
        format!("verdict   {}", record.verdict),
        format!("device    {} ({})", device.name, record.backend),
        format!("driver    {}", device.driver),
        format!("compiler  {}", device.compiler),
        format!("qconform  {}", record.version),
    ]);
    let outputs = wrong.iter().map(|one| {
        let Mismatch { block, element, expected, actual, expected_value, actual_value, formula, .. } = one;
        format!("block {block}, position {element}: expected {expected_value} ({expected:#x}) = {formula}, got {actual_value} ({actual:#x})")
    });
    let sections: [(&str, Vec<String>); 3] = [
        ("Diagnosis", record.diagnosis.clone()),
        ("What goes wrong in this launch", outputs.chain(violations.iter().cloned()).collect()),
        ("Log", log.lines().take(LOG_LINES).map(str::to_owned).collect()),
    ];
    for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("## {title}\n\n{}", verbatim(lines));
    }

    text += "## Run it again\n\n";
    text += &verbatim(match record.backend.as_str() {
        "ggml" => vec!["qconform replay . --ggml DIR".to_owned()],
        "exec" => vec!["qconform replay . --exec PROGRAM [--exec-arg ARG]...".to_owned()],
        "library" => vec!["qconform replay . --library FILE --symbol NAME".to_owned()],
        "serve" => vec!["qconform replay . --serve PROGRAM [--serve-arg ARG]...".to_owned()],
        "python" => vec!["qconform replay . --python MODULE:FUNCTION".to_owned()],
        _ => vec![
            "qconform replay .".to_owned(),
            "qconform replay . --kernel FIXED_KERNEL".to_owned(),
        ],
    });
    if let Some((_, variables @ [_, ..])) =
        record.command.split_last().filter(|_| record.op.is_some())
    {
        text += &format!("Set these variables first:\n\n{}", verbatim(variables.to_vec()));
    }
    if record.settings.is_some() {
        text += &format!("It was checked as:\n\n{}", verbatim([record.command.join(" ")]));
    }
    text += "It exits with 1 while the failure shows, and with 0 once it is gone.\n\n## Files\n\n";
    text += "| File | Holds |\n|---|---|\n| `replay.json` | The device, and the launch: grid, scalars and buffers |\n";
    if record.command.is_empty() {
        text += "| `kernel.*` | The source with its includes spliced in, and the manifest that calls it |\n";
    }
    if record.op.is_some() && record.case.is_some() {
        text += "| `repro.c` | The same launch with ggml alone. Its first lines say how to build it |\n";
    }
    text + if record.case.is_some() { CASE_FILES } else { NO_CASE }
}

const CASE_FILES: &str = "\
| `blocks.bin`, `ids.bin`, `x.bin` | The input without gaps: GGUF blocks, and i32 row indices or f32 activations if any |
| `buffer-N.bin` | Binding N before the launch, with guards around inputs and poison in outputs (up to 1 MiB) |
| `expected.bin`, `actual.bin` | The output without gaps, from the reference and from the device (1 MiB from `outputs_from`) |

All numbers are little-endian.
";

const NO_CASE: &str = "\nNo single launch could be saved, so the replay runs the whole job with the same seed and profile.\n";

/// An indented block, in which Markdown takes nothing for markup.
fn verbatim(lines: impl IntoIterator<Item = String>) -> String {
    let lines =
        lines.into_iter().map(|line| format!("    {}\n", clean(&line).replace('\n', "\n    ")));
    lines.collect::<String>() + "\n"
}
