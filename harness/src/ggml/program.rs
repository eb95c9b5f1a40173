//! Writes a launch as a C program that needs only ggml, for a bug report.

use std::fmt::Write;

use super::{Device, Graph, Placed};

/// The program, with `@NAME@` where a launch has something to say.
const TEMPLATE: &str = include_str!("program.c.in");

/// An output that was wrong.
pub(crate) struct Expected {
    pub index: usize,
    pub value: f64,
    /// How far off it may be.
    pub within: f64,
}

impl Device {
    /// `names` has one for each tensor. An input is read from the file of its name in a replay folder.
    pub fn program(&self, graph: &Graph<'_>, names: &[&str], expected: &[Expected]) -> String {
        let (mut steps, mut arguments) = (String::new(), Vec::new());
        for (at, (placed, name)) in
            graph.tensors.iter().zip(names).enumerate().filter(|(at, _)| *at != 1)
        {
            let (kind, file) =
                if at == 0 { ("weights_type", "blocks") } else { ("usual_type", *name) };
            let _ = writeln!(steps, "    struct ggml_tensor *{name} = {};", tensor(placed));
            let _ = writeln!(steps, "    load({name}, {kind}, {}, \"{file}.bin\");", at == 0);
            arguments.push(*name);
        }
        if arguments.len() == 1 {
            arguments.push("GGML_TYPE_F32");
        }
        let _ = write!(
            steps,
            "    struct ggml_tensor *dst = {}(ctx, {});",
            graph.function,
            arguments.join(", ")
        );
        let check = |Expected { index, value, within }: &Expected| {
            format!("    wrong += check(dst, {index}, {value:?}, {within:?});\n")
        };
        // The names come from the engine, and must stay inside their quotes.
        let [device, buffer] = self.names.clone().map(|name| {
            name.replace(|c: char| !c.is_ascii_alphanumeric() && !" _-:.[]".contains(c), "_")
        });
        TEMPLATE
            .replace("@STEPS@", &steps)
            .replace("@CHECKS@\n", &String::from_iter(expected.iter().map(check)))
            .replace("@THREADS@", &graph.threads().to_string())
            .replace("@DEVICE@", &device)
            .replace("@BUFFER@", &buffer)
    }
}

/// The call that makes an input.
fn tensor(placed: &Placed) -> String {
    let Placed {
        scheme,
        extents: [ne0, ne1, ne2, ne3],
        offset,
        strides: [_, nb1, nb2, nb3],
        bytes,
        ..
    } = *placed;
    let kind = format!("GGML_TYPE_{}", scheme.name.to_uppercase());
    let extents = format!("{}, {ne1}, {ne2}, {ne3}", ne0 * scheme.block_len);
    match placed.is_view {
        false => format!("ggml_new_tensor_4d(ctx, {kind}, {extents})"),
        true => {
            let whole = format!(
                "ggml_new_tensor_1d(ctx, {kind}, {})",
                bytes / scheme.block_bytes * scheme.block_len
            );
            format!("ggml_view_4d(ctx, {whole},\n        {extents}, {nb1}, {nb2}, {nb3}, {offset})")
        }
    }
}
