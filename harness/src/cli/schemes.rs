//! `qconform schemes`: the list of schemes, or the layout of one.

use std::ops::Range;

use qconform_reference::{Field, Role, Scheme, Value, schemes};
use qconform_reports::Exit;

use crate::error::Result;

/// List the schemes, or show the layout of one
#[derive(clap::Args)]
pub(super) struct Args {
    /// The scheme to show
    #[arg(value_name = "S", value_parser = super::scheme)]
    scheme: Option<&'static Scheme>,
    /// Show the bits of every stored value and the formula of every element
    #[arg(long, requires = "scheme")]
    full: bool,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        super::print(self.scheme.map_or_else(list, |scheme| layout(scheme, self.full)))?;
        Ok(Exit::Passed)
    }
}

fn list() -> String {
    let rows = schemes().iter().map(|scheme| {
        let fields: Vec<_> = scheme.fields.iter().map(|field| field.name).collect();
        [
            scheme.name.to_owned(),
            scheme.ggml_id.to_string(),
            scheme.block_len.to_string(),
            scheme.block_bytes.to_string(),
            bits_per_element(scheme).to_string(),
            fields.join(" "),
        ]
    });
    columns(["scheme", "id", "elements", "bytes", "bits each", "fields"], rows)
}

fn bits_per_element(scheme: &Scheme) -> f64 {
    (8 * scheme.block_bytes) as f64 / scheme.block_len as f64
}

fn layout(scheme: &Scheme, full: bool) -> String {
    let Scheme { name, ggml_id, block_len, block_bytes, .. } = scheme;
    let elements = if *block_len == 1 { "element" } else { "elements" };
    let mut head =
        format!("{name}: ggml type {ggml_id}, {block_len} {elements} in {block_bytes} bytes\n");
    if let Some(table) = scheme.codebook() {
        head += &format!("Its codebook is table:{table}.\n");
    }
    if let Some(window) = scheme.window() {
        let (scale, minimum) = (&scheme.values()[0].name, &scheme.values()[1].name);
        let (low, high) = window.into_inner();
        head += &format!(
            "Sums are exact when the exponent of {minimum} less that of {scale} is from {low} to {high}.\n"
        );
    }

    let fields = scheme
        .fields
        .iter()
        .map(|field| [field.name.to_owned(), field.offset.to_string(), field.size.to_string()]);
    let families = scheme.values().chunk_by(|a, b| a.family == b.family);
    let values =
        families.flat_map(|family| shown(family.len(), full).map(|n| &family[n])).map(|value| {
            let pieces: Vec<_> = value.bits.iter().map(|piece| place(scheme, piece)).collect();
            [value.name.clone(), role(value), pieces.join(", ")]
        });
    let formulas = shown(*block_len, full).map(|i| [i.to_string(), scheme.notation(i)]);
    let mut parts = vec![
        head,
        columns(["field", "offset", "bytes"], fields),
        columns(["value", "role", "bits, the least significant first"], values),
        columns(["element", "formula"], formulas),
    ];
    if !full && scheme.is_quantised() {
        parts.push("--full shows every value and element.\n".to_owned());
    }
    parts.join("\n")
}

/// All of `0..len`, or the first two and the last.
fn shown(len: usize, full: bool) -> impl Iterator<Item = usize> {
    (0..len).filter(move |&n| full || n < 2 || n + 1 == len)
}

fn role(value: &Value) -> String {
    match value.role {
        Role::Scale(format) => format.name(),
        Role::SubScale => "sub-scale",
        Role::Code => "code",
        Role::Entry => "codebook entry",
        Role::Sign => "sign",
        Role::Derived => "derived",
    }
    .to_owned()
}

/// Bits of a block, counted from the byte of the field in which they start: `qs[3] 4..=7`.
fn place(scheme: &Scheme, piece: &Range<usize>) -> String {
    let byte = piece.start / 8;
    let holds = |field: &&Field| field.bytes().contains(&byte);
    let field = scheme.fields.iter().find(holds).expect("fields fill the block");
    let (at, first) = (byte - field.offset, piece.start % 8);
    match piece.len() {
        1 => format!("{}[{at}] {first}", field.name),
        len => format!("{}[{at}] {first}..={}", field.name, first + len - 1),
    }
}

/// Lines of aligned columns under their headings.
pub(super) fn columns<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = std::iter::once(headings.map(str::to_owned)).chain(rows).collect();
    let widths: [_; N] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
