//! The grids that hosts usually launch.

use super::names::{extents, worked};
use super::{Choice, Place};
use crate::backend::Interface;
use crate::case::Holds;
use crate::op::{Op, Yields};
use crate::source::Language;

/// A workgroup takes up to 2 to these powers of sums, or of elements.
const MAX_SUMS_POWER: u32 = 8;
const MAX_ELEMENTS_POWER: u32 = 16;
const LOCAL_SIZES: [&str; 9] =
    ["64", "32", "128", "256", "16", "[16, 2]", "[64, 2]", "[16, 16]", "[8, 8]"];
/// CUDA's blocks are often rows of one warp.
const WARP_ROWS: [&str; 3] = ["[32, 4]", "[32, 2]", "[32, 8]"];

/// Of each arrangement the smallest grid comes first. A kernel that checks its bounds is right on
/// any larger one too, and the smallest is the host's.
pub(super) fn choices(
    language: Language,
    interface: &Interface,
    op: Op,
    has_batches: [bool; 2],
) -> Vec<Choice> {
    let [_, second, third, fourth] = extents(op, worked(op));
    let batches = match has_batches {
        [_, true] => format!("{third} * {fourth}"),
        [true, _] => third.to_owned(),
        _ => "1".to_owned(),
    };
    let (is_sum, columns) = (op.facts().yields == Yields::Sums, format!("ceil({second}, {{C}})"));
    // `R` is what one workgroup takes.
    let rows = "ceil(rows, R)";
    let arrangements = match (is_sum, op.holding(Holds::Experts), op.holding(Holds::Indices)) {
        (true, Some(_), _) => vec![
            format!("{rows}; {second}; {third}"),
            format!("{rows}; 1; {second} * {third}"),
            format!("{rows}; {second} * {third}"),
            format!("{rows}; ceil({third}, {{C}}); ne2"),
            format!("{rows} * {second} * {third}"),
            format!("ceil(rows * {second} * {third}, R)"),
        ],
        (true, ..) if second == "1" => vec![
            format!("{rows}; 1; {batches}"),
            format!("{rows}; {batches}"),
            format!("{rows} * {batches}"),
            format!("1; {rows}; {batches}"),
        ],
        (true, ..) => vec![
            format!("{rows}; {columns}; {batches}"),
            format!("{columns}; {rows}; {batches}"),
            format!("{rows} * {columns} * {batches}"),
            format!("{rows}; 1; {columns}"),
            format!("ceil(rows * {second} * {batches}, R)"),
        ],
        (_, _, Some(_)) => vec![
            format!("ceil(cols, R); {second}; {batches}"),
            format!("ceil({second} * {batches}, R)"),
            format!("ceil(cols * {second} * {batches}, R)"),
        ],
        _ => vec![
            "ceil(elements, R)".to_owned(),
            format!("ceil(cols, R); rows; {batches}"),
            rows.to_owned(),
        ],
    };
    let line = |key: &str, axes: &str| {
        let axes = axes.trim_end_matches("; 1").split("; ").map(|axis| format!("\"{axis}\""));
        match Vec::from_iter(axes).as_slice() {
            [only] => format!("{key} = {only}"),
            axes => format!("{key} = [{}]", axes.join(", ")),
        }
    };
    let tiles = |most| (0..=most).rev().map(|power| (1_u32 << power).to_string());
    let mut grids = vec![line("threads", &op.facts().usual_grid.1.replace(", ", "; "))];
    for axes in arrangements {
        let tiles = tiles(if is_sum { MAX_SUMS_POWER } else { MAX_ELEMENTS_POWER });
        grids.extend(tiles.map(|tile| line("groups", &axes.replace('R', &tile))));
    }
    let mut choices = vec![Choice::new(Place::Grid, true, grids)];
    if is_sum && second != "1" {
        // One column to a workgroup suits any kernel that checks its bounds, so the search starts there.
        choices.push(Choice::new(
            Place::Columns,
            true,
            ["1".to_owned()].into_iter().chain(tiles(MAX_SUMS_POWER)),
        ));
    }
    if interface.local.is_none() {
        let rows =
            WARP_ROWS.into_iter().filter(|_| matches!(language, Language::Cuda | Language::Ptx));
        choices.push(Choice::new(Place::Local, true, LOCAL_SIZES.into_iter().chain(rows)));
    }
    choices
}

/// A grid's line without its divisions and multiplications by one.
pub(super) fn tidied(line: &str) -> String {
    let mut line = line.replace(" * 1\"", "\"").replace(" * 1,", ",");
    while let Some(end) = line.find(", 1)") {
        let start = line[..end].rfind("ceil(").expect("only `ceil` has a second argument");
        line = [&line[..start], &line[start + "ceil(".len()..end], &line[end + ", 1)".len()..]]
            .concat();
    }
    line
}
