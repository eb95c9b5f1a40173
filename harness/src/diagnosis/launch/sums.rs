//! What only a product can get wrong: its activations `x`, the running sum, and which columns reach it.

use qconform_reference::Output;

use crate::case::Case;
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::text::{self, counted};
use crate::op::{Budget, Capacity, Recipe};
use crate::stop::Stop;
use crate::subject::Poison;

/// Entries of `x` that f16, bf16 and integers do not hold, or hold only just.
const ENTRIES: [f32; 9] = [2049.0, -2051.0, 4103.0, 257.0, 3.0, -1.0, 2.75, -2.75, 1.25];
const ROWS: usize = 16;
/// Longer rows are not scanned column by column.
const MAX_COLUMNS: usize = 1536;

/// A way to change `x`, and the words for it.
type Change = (fn(f32) -> f32, &'static str);

const CHANGES: [Change; 9] = [
    (|x| half::f16::from_f32(x).to_f32(), "x is rounded to f16: 2049 counts as 2048"),
    (
        |x| f32::from_bits(x.to_bits() & !0x1fff),
        "x is cut off to the 11 bits of an f16: 2049 counts as 2048",
    ),
    (|x| half::bf16::from_f32(x).to_f32(), "x is rounded to bf16: 257 counts as 256"),
    (
        |x| f32::from_bits(x.to_bits() & !0xffff),
        "x is cut off to the 8 bits of a bf16: 257 counts as 256",
    ),
    (f32::trunc, "x is cut off to a whole number: -2.75 counts as -2"),
    (f32::floor, "x is rounded down to a whole number: -2.75 counts as -3"),
    (f32::round, "x is rounded to a whole number: 2.75 counts as 3"),
    (f32::abs, "x loses its sign"),
    (|x| x.max(0.0), "negative entries of x count as zero"),
];

/// The `cause` and a failing case, if the kernel is right but for a changed `x`.
pub(in crate::diagnosis) fn changed_x(
    experiments: &mut Experiments<'_>,
) -> Result<Option<(String, Case)>, Stop> {
    let subject = experiments.subject;
    if subject.activation_type() != Some(Output::F32) || subject.f16_precision {
        return Ok(None);
    }
    let dense = experiments.case(subject.constraints.matrix(1, ROWS), Recipe::usual(), 0)?;
    let hot = |case: &Case, column: usize, entry: f32| {
        let mut case = case.clone();
        subject.set_one_hot(&mut case, column % subject.scheme.block_len, entry);
        case
    };
    let mut launches = Vec::new();
    for (n, entry) in ENTRIES.into_iter().enumerate() {
        launches.push((5 * n, entry, experiments.run(&hot(&dense, 5 * n, entry), Poison::Nan)?));
    }
    let Some((column, entry, seen)) = launches.iter().find(|launch| !launch.2.wrong.is_empty())
    else {
        return Ok(None);
    };
    let explains = |(change, _): &&Change| {
        launches.iter().all(|(column, entry, seen)| {
            subject.mismatches(&hot(&dense, *column, change(*entry)), &seen.output).is_empty()
        })
    };
    let Some((_, words)) = CHANGES.iter().find(explains) else { return Ok(None) };
    let row = dense
        .blocks
        .chunks(dense.shape.row_blocks * subject.scheme.block_bytes)
        .nth(seen.wrong[0].index);
    let single =
        subject.case(subject.constraints.matrix(1, 1), row.unwrap_or(&dense.blocks).to_vec());
    Ok(Some((format!("cause: {words}"), hot(&single, *column, *entry))))
}

/// The `cause`, if sums that a narrow type cannot hold come out as nearby numbers of that type.
pub(in crate::diagnosis) fn narrow_sum(
    experiments: &mut Experiments<'_>,
) -> Result<Option<String>, Stop> {
    let (subject, kind) = (experiments.subject, experiments.subject.output);
    let shape =
        subject.constraints.matrix(usize::div_ceil(256, subject.scheme.block_len), 2 * ROWS);
    if kind != Output::F32
        || subject.f16_precision
        || subject.admit(&shape, Budget::Modest).is_err()
    {
        return Ok(None);
    }
    let mut sums = Vec::new();
    for recipe in [Recipe::usual()].into_iter().chain(subject.op.large_sums()) {
        let seen = experiments.run(&experiments.case(shape, recipe, 0)?, Poison::Nan)?;
        sums.extend(
            seen.wrong.iter().map(|sum| (kind.to_f64(sum.expected), kind.to_f64(sum.actual))),
        );
    }
    let finite: Vec<_> = sums.iter().filter(|(_, actual)| actual.is_finite()).collect();
    let near =
        finite.iter().filter(|(expected, actual)| (actual / expected - 1.0).abs() < 0.05).count();
    for narrow in [Output::Bf16, Output::F16] {
        let held = |sum: f64| narrow.to_f64(narrow.nearest(sum));
        let unfit = finite.iter().filter(|(expected, _)| held(*expected) != *expected).count();
        if unfit >= 8
            && 2 * near > finite.len()
            && finite.iter().all(|(_, actual)| held(*actual) == *actual)
        {
            let name = narrow.name();
            return Ok(Some(
                match sums.iter().all(|(expected, actual)| held(*expected) == *actual) {
                    true => format!("cause: the finished sum is rounded through {name}"),
                    false => format!(
                        "cause: the running sum is kept in {name}: wrong sums are {name} numbers near the right ones, and further off than one rounding"
                    ),
                },
            ));
        }
    }
    Ok(None)
}

/// What becomes of one column.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Right,
    Lost,
    Doubled,
    Other,
}

/// Puts `x` on each column in turn, and says which ones do not reach the sum just once.
pub(in crate::diagnosis) fn columns(
    experiments: &mut Experiments<'_>,
    case: &Case,
) -> Result<Option<String>, Stop> {
    let (subject, kind) = (experiments.subject, experiments.subject.output);
    let cols = case.shape.row_blocks * subject.scheme.block_len;
    if cols > MAX_COLUMNS || experiments.activations().is_none() {
        return Ok(None);
    }
    let mut case = case.clone();
    let mut fates = Vec::new();
    for column in 0..cols {
        subject.set_one_hot(&mut case, column, 1.0);
        let seen = experiments.run(&case, Poison::Nan)?;
        let all = |times: f64| {
            seen.wrong
                .iter()
                .all(|one| kind.to_f64(one.actual) == times * kind.to_f64(one.expected))
        };
        let is_silent =
            seen.output.chunks(kind.bytes()).all(|sum| kind.to_f64(kind.read(sum, 0)) == 0.0);
        fates.push(match seen.wrong.is_empty() {
            // Weights that are all zero say nothing, and the column before is the best witness.
            true if is_silent => fates.last().copied().unwrap_or(Fate::Right),
            true => Fate::Right,
            false if is_silent => Fate::Lost,
            false if all(2.0) => Fate::Doubled,
            false => Fate::Other,
        });
    }
    let hit: Vec<_> = (0..cols).filter(|&column| fates[column] != Fate::Right).collect();
    let (which, row) = (text::numbered("column", &hit, cols), counted(cols, "column"));
    let all = |fate| hit.iter().all(|&column| fates[column] == fate);
    let (group, subgroup) = (subject.characteristics.workgroup, subject.characteristics.subgroup);
    let is_first_subgroup = subgroup.is_some_and(|size| {
        let by_share = |share: usize| {
            (0..cols).all(|column| {
                (fates[column] == Fate::Right) == (column / share % group < size as usize)
            })
        };
        (size as usize) < group && (0..8).any(|power| by_share(1 << power))
    });
    Ok(match hit.len() {
        // All batches had the same hot column, so a mix-up of batches would not have shown.
        0 if case.shape.batches() > 1 => None,
        0 => Some(
            "how: each column is right alone, under a one-hot x; only sums of several are wrong"
                .to_owned(),
        ),
        _ if all(Fate::Lost) && is_first_subgroup => Some(format!(
            "cause: only the first subgroup's share of a row reaches the sum; the other subgroups of the {group} invocations add nothing"
        )),
        _ if all(Fate::Lost) => {
            Some(format!("cause: {which} never reach the sum, in a row of {row}"))
        }
        _ if all(Fate::Doubled) => {
            Some(format!("cause: {which} are counted twice, in a row of {row}"))
        }
        count if count < cols => Some(format!(
            "how: under a one-hot x, {which} are wrong and the others right, in one matrix with {row}"
        )),
        _ => None,
    })
}
