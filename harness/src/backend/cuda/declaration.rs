//! Reads a manifest's `parameters`: a kernel's parameter list, copied from the source of a PTX file.

use super::signature::{Parameter, Part, PartKind, unnamed};
use crate::backend::ScalarKind::{self, Float, Signed, Unsigned};

/// Words that say nothing of how a value is passed.
const IGNORED: [&str; 6] =
    ["volatile", "__restrict__", "__restrict", "restrict", "__grid_constant__", "struct"];

/// The parameters of the PTX, with the names and the types that the list gives them.
pub(super) fn parameters(list: &str, in_ptx: &[Parameter]) -> Result<Vec<Parameter>, String> {
    let mut depth = 0;
    let declarations = list.split(|c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        c == ',' && depth == 0
    });
    let declarations = Vec::from_iter(declarations.map(str::trim).filter(|text| !text.is_empty()));
    let (given, taken) = (declarations.len(), in_ptx.len());
    if given != taken {
        return Err(format!("`parameters` declares {given}, and the kernel has {taken}"));
    }
    let each = declarations.into_iter().zip(in_ptx).enumerate();
    each.map(|(number, (text, in_ptx))| parameter(text, number, in_ptx)).collect()
}

fn parameter(text: &str, number: usize, in_ptx: &Parameter) -> Result<Parameter, String> {
    let words = |text| {
        let words = str::split(text, |c: char| !c.is_alphanumeric() && c != '_');
        Vec::from_iter(words.filter(|word| !word.is_empty() && !IGNORED.contains(word)))
    };
    let mut of_type = words(text);
    of_type.retain(|word| *word != "const");
    let (Some(name), [_, ..]) = (of_type.pop(), &of_type[..]) else {
        return Err(format!("`{text}` in `parameters` needs a type and a name"));
    };
    let part = |name, offset, bytes, kind| Part { name, offset, bytes, kind };
    let parts = if let Some((pointee, _)) = text.rsplit_once('*') {
        let writable = !words(pointee).contains(&"const");
        vec![part(name.to_owned(), 0, 8, PartKind::Pointer { writable })]
    } else if let Some((kind, count)) = numbers(&of_type) {
        let bytes = in_ptx.bytes / count;
        let axes = if count == 1 { &[""][..] } else { &[".x", ".y", ".z", ".w"][..count] };
        let component =
            |(at, axis)| part(format!("{name}{axis}"), at * bytes, bytes, PartKind::Number(kind));
        axes.iter().enumerate().map(component).collect()
    } else {
        // Of the kernel's own types, PTX tells all that is known.
        let renamed = |old: Part| Part {
            name: old.name.replacen(&unnamed(number), name, 1),
            kind: if matches!(old.kind, PartKind::Number(_)) {
                old.kind
            } else {
                PartKind::Number(Unsigned)
            },
            ..old
        };
        in_ptx.parts.clone()?.into_iter().map(renamed).collect()
    };
    let fits = parts.iter().all(|part| matches!(part.bytes, 1 | 2 | 4 | 8));
    if !fits || parts.iter().map(|part| part.bytes).sum::<usize>() != in_ptx.bytes {
        return Err(format!(
            "`{text}` in `parameters` does not fit the kernel's {} bytes",
            in_ptx.bytes
        ));
    }
    Ok(Parameter { bytes: in_ptx.bytes, parts: Ok(parts) })
}

/// The kind of number in a built-in type, and how many it holds. PTX tells their size.
fn numbers(words: &[&str]) -> Option<(ScalarKind, usize)> {
    let last = *words.last()?;
    let (base, count) = match last.split_at_checked(last.len() - 1)? {
        (base, digit @ ("2" | "3" | "4")) => (base, digit.parse().ok()?),
        _ => (last, 1),
    };
    let kind = match base {
        _ if words.contains(&"unsigned") => Unsigned,
        "float" | "double" | "half" | "__half" => Float,
        "char" | "short" | "int" | "long" | "longlong" | "ptrdiff_t" => Signed,
        "int8_t" | "int16_t" | "int32_t" | "int64_t" => Signed,
        "uchar" | "ushort" | "uint" | "ulong" | "ulonglong" | "size_t" | "bool" | "dim" => Unsigned,
        _ => return None,
    };
    Some((kind, count))
}
