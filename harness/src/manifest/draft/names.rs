//! What the names of a kernel and of its scalars tell.

use qconform_reference::{Scheme, schemes};

use super::buffers::{TABLE_WORDS, holds_open_scalars, named_input};
use super::{Choice, Place, bare, label, mentions, unnumbered};
use crate::backend::{Home, Interface, Scalar, ScalarKind};
use crate::case::{DST, Holds, Operand};
use crate::op::{Op, Yields};

/// How many scalars an open array is taken to have.
const OPEN_SCALARS: usize = 6;

// Names are in lower case and without underscores.
const DECODER_WORDS: [&str; 6] =
    ["dequantize", "dequantise", "unquant", "fromquant", "quantized", "quantised"];
const BLOCKS: [&str; 6] = ["blocks", "nblocks", "numblocks", "blockcount", "nblk", "nb"];
const ELEMENTS: [&str; 6] = ["elements", "nelements", "numelements", "nel", "numel", "total"];
const COLS: [&str; 11] = [
    "cols",
    "ncols",
    "numcols",
    "columns",
    "k",
    "kdim",
    "infeatures",
    "indim",
    "nin",
    "ncolsx",
    "incols",
];
const ROWS: [&str; 9] =
    ["rows", "nrows", "numrows", "outfeatures", "outdim", "nout", "nrowsx", "outrows", "m"];
const COLUMNS: [&str; 11] = [
    "n",
    "slots",
    "batch",
    "batchsize",
    "tokens",
    "ntokens",
    "numtokens",
    "seqlen",
    "seq",
    "ncolsy",
    "nnopadding",
];
const ROW_BLOCKS: [&str; 5] = ["blocksperrow", "rowblocks", "nblocksperrow", "bpr", "kblocks"];
/// The distance between two rows of weights.
const ROW_STRIDES: [&str; 5] = ["rowstride", "rowpitch", "rowbytes", "bytesperrow", "striderow"];
/// Parts of the names of scalars that a plain launch leaves at zero.
const ZEROS: [&str; 9] =
    ["pad", "off", "base", "first", "start", "flag", "hoist", "unused", "reserved"];
/// The masks that ggml's OpenCL kernels take as arguments, where the name is not their value.
const MASKS: [(&str, u8); 4] = [("d6", 0x3f), ("d4", 0x0f), ("hi2", 0xc0), ("lsb8", 0xff)];

/// The scheme that a kernel's names mention first. Others are often those of its activations.
pub(super) fn scheme(names: &str) -> Option<&'static Scheme> {
    let quantised = schemes().iter().copied().filter(|scheme| scheme.is_quantised());
    let found =
        quantised.filter_map(|scheme| Some((bare(names).find(&bare(scheme.name))?, scheme)));
    let first = found
        .min_by_key(|(at, scheme)| (*at, usize::MAX - scheme.name.len()))
        .map(|(_, scheme)| scheme);
    first.or_else(|| names.split(['_', ' ']).find_map(|word| Scheme::named(&format!("{word}_0"))))
}

/// Whether a binding's name says that it holds one of the operation's inputs of this kind.
pub(super) fn is_bound(interface: &Interface, op: Op, holds: Holds) -> bool {
    op.facts()
        .operands
        .iter()
        .any(|spec| spec.holds == holds && named_input(interface, spec).is_some())
}

/// The operations that a kernel may have, the likeliest first.
pub(super) fn operations(title: &str, interface: &Interface) -> Vec<Op> {
    let is_bound = |op: &Op, holds| is_bound(interface, *op, holds);
    // These hold a quantiser's hints, and are said of kernels that read blocks.
    let title = &DECODER_WORDS.iter().fold(bare(title), |title, word| title.replace(word, " "));
    let is_product = |op: &Op| op.is_product();
    // `mul_mat_vec` also holds the hint `mul_mat`, so the longest hint decides.
    let longest = |op: Op| {
        op.facts()
            .hints
            .iter()
            .filter(|hint| bare(title).contains(*hint))
            .map(|hint| hint.len())
            .max()
    };
    let all = || Op::ALL.iter().copied();
    let named = all()
        .rev()
        .filter_map(|op| {
            Some(((op.decodes() || op.facts().yields == Yields::Means, longest(op)?), op))
        })
        .max_by_key(|(length, _)| *length)
        .map(|(_, op)| op);
    let bound =
        || all().find(|op| is_bound(op, Holds::Indices) || is_bound(op, Holds::Activations));
    let first = named.or_else(bound).unwrap_or(Op::DEFAULT);
    if !is_product(&first) {
        return vec![first];
    }
    // Many a kernel that is called a mat-vec takes several columns, and the other way round.
    let scalars = scalars(interface);
    let has = |names: &[&str]| scalars.iter().any(|scalar| names.contains(&&*own_name(scalar)));
    let has_columns =
        has(&["ne1", "ne11"]) || has(&COLUMNS[1..]) || (has(&["n"]) && has(&["m"]) && has(&["k"]));
    let counts = scalars.iter().filter(|scalar| !mentions(&scalar.name, &ZEROS)).count();
    let mut products: Vec<_> = all().filter(is_product).collect();
    products.sort_by_key(|op| match (op.holding(Holds::Experts), op.facts().own_extents) {
        (Some(_), _) if *op == first || is_bound(op, Holds::Experts) => 0,
        (Some(_), _) => 4,
        (_, Some(_)) if has_columns || (*op == first && counts > 2) => 1,
        (_, Some(_)) => 3,
        _ => 2,
    });
    products
}

/// The formula of each of an operand's extents, with those of blocks in elements.
pub(super) fn extents(op: Op, operand: Operand) -> [&'static str; 4] {
    let (is_sum, has_own) = (op.facts().yields == Yields::Sums, op.facts().own_extents.is_some());
    let columns = if has_own { "x.ne1" } else { "1" };
    let is_mean = op.facts().yields == Yields::Means;
    match (op.spec(operand).map(|spec| spec.holds), op.holding(Holds::Experts).is_some()) {
        (Some(Holds::Activations), _) if is_mean => ["cols", "q.ne1", "q.ne2", "ne3"],
        (Some(Holds::Results), _) if is_mean => ["cols", "q.ne2", "q.ne1", "ne3"],
        (Some(Holds::Mask), _) => ["rows", "q.ne1", "1", "ne3"],
        (Some(Holds::Activations), _) if !is_sum => {
            ["cols", if has_own { "ids.ne0" } else { "rows" }, "ne2", "ne3"]
        }
        (Some(Holds::Activations), true) => ["cols", "x.ne1", "ids.ne1", "1"],
        (Some(Holds::Activations), _) => ["cols", columns, "x.ne2", "x.ne3"],
        (Some(Holds::Experts), _) => ["ids.ne0", "ids.ne1", "1", "1"],
        (Some(Holds::Indices), _) => ["ids.ne0", "ids.ne1", "ids.ne2", "1"],
        (Some(Holds::Results), true) => ["rows", "ids.ne0", "ids.ne1", "1"],
        (Some(Holds::Results), _) if is_sum => ["rows", columns, "x.ne2", "x.ne3"],
        (Some(Holds::Results), _) if has_own => ["cols", "ids.ne0", "ne2", "ne3"],
        _ => ["cols", "rows", "ne2", "ne3"],
    }
}

/// A scalar's name without that of its structure, in lower case and without underscores.
fn own_name(scalar: &Scalar) -> String {
    bare(unnumbered(scalar.name.rsplit('.').next().unwrap_or_default()))
}

/// The scalars that need a value, each name once.
pub(super) fn scalars(interface: &Interface) -> Vec<Scalar> {
    let is_table = |scalar: &Scalar| {
        interface.bindings.iter().any(|binding| {
            scalar.home == Home::Binding(binding.index) && mentions(&binding.name, &TABLE_WORDS)
        })
    };
    let arrays = interface.bindings.iter().filter(|binding| holds_open_scalars(binding));
    let items = arrays.flat_map(|binding| {
        (0..(OPEN_SCALARS / binding.open_item.len()).max(1)).flat_map(|at| binding.item(at))
    });
    let mut distinct: Vec<Scalar> = Vec::new();
    for scalar in interface.scalars.iter().filter(|scalar| !is_table(scalar)).cloned().chain(items)
    {
        if distinct.iter().all(|other| label(other) != label(&scalar)) {
            distinct.push(scalar);
        }
    }
    distinct
}

/// The operand that has a row for each that the kernel works on.
pub(super) fn worked(op: Op) -> Operand {
    if op.holding(Holds::Activations) == Some(op.source()) { op.source() } else { DST }
}

pub(super) fn choices(interface: &Interface, op: Op) -> Vec<Choice> {
    let [first, second, ..] = extents(op, worked(op));
    let has_experts = op.holding(Holds::Experts).is_some();
    // With experts, each pair of a token and an expert is a column.
    let second = if has_experts { "ids.ne0 * ids.ne1" } else { second };
    let pool = match op.facts().yields {
        Yields::Sums if has_experts => vec![
            "rows",
            "cols",
            second,
            "0",
            "1",
            "ids.ne0",
            "ids.ne1",
            "x.ne1",
            "cols / block_len",
            "src.nb1",
            "src.nb1 / 4",
            "src.nb2",
            "src.nb2 / 4",
        ],
        Yields::Sums => {
            vec!["rows", "cols", second, "0", "1", "cols / block_len", "src.nb1", "src.nb1 / 4"]
        }
        _ if second != "rows" => {
            vec![first, second, "rows", "0", "1", "cols / block_len", "src.nb1"]
        }
        _ => vec!["blocks", "elements", "0", "rows", "cols", "1"],
    };
    let mut nameless = pool.iter().copied().take_while(|formula| *formula != "0");
    let choice = |(at, scalar): (usize, Scalar)| {
        let (place, name) = (Place::Set(at), own_name(&scalar));
        let is = |names: &[&str]| names.contains(&&*name);
        if name.starts_with("pad") {
            return Choice::new(place, true, ["0"]);
        } else if is(&["scale"]) && op.holding(Holds::Mask).is_some() {
            return Choice::new(place, true, ["scale"]);
        } else if scalar.kind == ScalarKind::Float {
            return Choice::new(
                place,
                false,
                if is(&["beta"]) { ["0.0", "1.0"] } else { ["1.0", "0.0"] },
            );
        } else if let Some(candidates) = of_ggml(&name, op) {
            return Choice::new(place, true, candidates);
        }
        let (is_sum, mut is_named) =
            (op.facts().yields == Yields::Sums, !is(&["m", "n", "nb", "total"]));
        let likeliest = match () {
            _ if is(&ROW_BLOCKS) || (is_sum && is(&BLOCKS)) => vec!["cols / block_len".to_owned()],
            _ if is(&BLOCKS) => vec!["blocks".to_owned()],
            _ if is(&ELEMENTS) => vec!["elements".to_owned()],
            _ if is(&COLS) => vec!["cols".to_owned()],
            _ if is(&ROWS) || (is_sum && is(&["n"]) && second == "1") => vec!["rows".to_owned()],
            _ if is_sum && is(&COLUMNS) => vec![second.to_owned()],
            _ => {
                is_named = false;
                let zero = mentions(&name, &ZEROS).then(|| vec!["0".to_owned()]);
                placed(&name, op)
                    .or(zero)
                    .unwrap_or_else(|| vec![nameless.next().unwrap_or("0").to_owned()])
            }
        };
        Choice::new(
            place,
            is_named,
            likeliest.into_iter().chain(pool.iter().map(|formula| formula.to_string())),
        )
    };
    scalars(interface).into_iter().enumerate().map(choice).collect()
}

/// The operand that ggml gives a digit or a letter: `src0` or `a`, `src1` or `b`, `src2` or `i`, and `d`.
fn operand(mark: &str, op: Op) -> Option<Operand> {
    let mut inputs =
        op.other_inputs().map(|spec| spec.operand).filter(|&input| input != op.source());
    match mark {
        // ggml numbers attention's operands in another order than its products'.
        _ if op.facts().yields == Yields::Means => {
            op.specs().map(|spec| spec.operand).find(|operand| operand.name == mark)
        }
        "0" | "a" | "src0" | "src" | "w" | "weight" | "weights" => Some(op.source()),
        "1" | "b" | "src1" | "x" | "in" | "input" => inputs.next(),
        "2" | "i" | "src2" | "ids" | "idx" => inputs.last(),
        "" | "d" | "dst" | "y" | "out" | "output" => Some(DST),
        _ => None,
    }
}

fn holds_blocks(op: Op, operand: Operand) -> bool {
    op.spec(operand).is_some_and(|spec| matches!(spec.holds, Holds::Blocks | Holds::Values))
}

/// A stride or an offset in bytes, in items and in elements. `bytes_first` says which is likelier.
fn units(op: Op, variable: &str, of: Operand, bytes_first: bool) -> Vec<String> {
    let items = if holds_blocks(op, of) {
        &["/ block_bytes", "/ block_bytes * block_len"][..]
    } else {
        &["/ 4", "/ 2"]
    };
    let mut all: Vec<_> = items.iter().map(|unit| format!("{of}.{variable} {unit}")).collect();
    all.insert(if bytes_first { 0 } else { all.len() }, format!("{of}.{variable}"));
    all
}

/// The candidates for a name such as `x_stride` or `w_off`, which need not be ggml's.
fn placed(name: &str, op: Op) -> Option<Vec<String>> {
    if ROW_STRIDES.contains(&name) {
        let source = op.source();
        return Some([units(op, "nb1", source, true), vec![format!("{source}.nb1 / 4")]].concat());
    }
    let around = |word| {
        Some(name.strip_prefix(word).or(name.strip_suffix(word))?).filter(|mark| !mark.is_empty())
    };
    if let Some(of) = around("offset").or(around("off")).and_then(|mark| operand(mark, op)) {
        return Some([units(op, "offset", of, false), vec!["0".to_owned()]].concat());
    }
    around("stride")
        .or(around("ld"))
        .and_then(|mark| operand(mark, op))
        .map(|of| units(op, "nb1", of, false))
}

/// The candidates for one of ggml's names. Most leave only the unit open.
fn of_ggml(name: &str, op: Op) -> Option<Vec<String>> {
    let is_product = op.is_product();
    let has_experts = op.holding(Holds::Experts).is_some();
    let only = |formula: &str| Some(vec![formula.to_owned()]);
    // `01` is dimension 1 of src0, and `1` alone that of the output.
    let dimension = |rest: &str| {
        let (mark, digit) = rest.split_at_checked(rest.len().checked_sub(1)?)?;
        Some((operand(mark, op)?, digit.parse::<usize>().ok().filter(|&digit| digit < 4)?))
    };
    match name {
        "r2" | "r3" | "broadcast2" | "broadcast3" if has_experts => return only("1"),
        "r2" | "broadcast2" if is_product => return only("x.ne2 / ne2"),
        "r3" | "broadcast3" if is_product => return only("x.ne3 / ne3"),
        "bs02" | "nexperts" => return only("ne2"),
        "bs03" => return only("ne3"),
        "ksplit" => return only("cols"),
        "numbatches" if is_product => return only("x.ne2 * x.ne3"),
        "fusionflags" | "baseworkgroupy" | "baseworkgroupz" | "experti1" | "hoistrowids" => {
            return only("0");
        }
        _ => {}
    }
    if let Some(mask) = name.strip_prefix("mask") {
        let known = MASKS.iter().find(|(name, _)| *name == mask).map(|(_, value)| *value);
        return only(&known.or(u8::from_str_radix(mask, 16).ok())?.to_string());
    }
    if let Some((of, at)) = name.strip_prefix("ne").and_then(dimension) {
        return only(extents(op, of)[at]);
    }
    if let Some((of, at)) = name.strip_prefix("nb").and_then(dimension) {
        // Kernels are passed the stride within a row, and take it to be tight.
        let tight = if holds_blocks(op, of) {
            vec!["block_bytes".to_owned()]
        } else {
            ["4", "2", "1"].map(str::to_owned).into()
        };
        let is_within_row = at == 0 && op.spec(of)?.holds != Holds::Indices;
        return Some(if is_within_row {
            tight
        } else {
            units(op, &format!("nb{at}"), of, !name.starts_with("nbi"))
        });
    }
    if let Some(mark @ ("0" | "1" | "2" | "d" | "src0" | "src1" | "dst")) =
        name.strip_prefix("offset")
    {
        return Some(units(op, "offset", operand(mark, op)?, mark.len() == 1));
    }
    if let Some((of, at)) =
        name.strip_prefix("stride").filter(|rest| rest.len() > 1).and_then(dimension)
    {
        return Some(units(op, &format!("nb{at}"), of, false));
    }
    // These count elements, and many a kernel takes them to be tight.
    let (at, mark) = name
        .strip_prefix("batchstride")
        .map(|mark| (2, mark))
        .or(name.strip_prefix("stride").map(|mark| (1, mark)))?;
    let of = operand(mark, op).filter(|_| ["a", "b", "d"].contains(&mark))?;
    let in_elements = if holds_blocks(op, of) { "/ block_bytes * block_len" } else { "/ 4" };
    let tight = extents(op, of)[..at].join(" * ");
    Some(vec![format!("{of}.nb{at} {in_elements}"), tight.trim_end_matches(" * 1").to_owned()])
}
