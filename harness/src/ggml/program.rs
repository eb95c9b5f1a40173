//! Writes a launch as a C program that needs only ggml, for a bug report.

use std::fmt::Write;

use super::graph::{ADD_SINKS, OUTPUT};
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

/// Where a replay folder has a tensor.
pub(crate) struct Input {
    pub name: &'static str,
    /// The stem of its file.
    pub file: &'static str,
    /// Whether the file has f32 or i32, whatever the tensor's type.
    pub is_in_words: bool,
}

impl Device {
    /// `inputs` has one for each tensor.
    pub fn program(&self, graph: &Graph, inputs: &[Input], expected: &[Expected]) -> String {
        let (mut steps, mut arguments) = (String::new(), Vec::new());
        for &at in &graph.arguments {
            let Input { name, file, is_in_words } = inputs[at];
            let (name, is_weights) =
                (if at == OUTPUT { "cache" } else { name }, at == 0 && graph.has_weights);
            let kind = if is_weights { "weights_type" } else { "usual_type" };
            let _ =
                writeln!(steps, "    struct ggml_tensor *{name} = {};", tensor(&graph.tensors[at]));
            let _ = writeln!(
                steps,
                "    load({name}, {kind}, {is_weights}, {is_in_words}, \"{file}.bin\");"
            );
            arguments.push(name.to_owned());
        }
        arguments.extend((arguments.len() == 1).then(|| "GGML_TYPE_F32".to_owned()));
        let sinks = arguments.split_off(arguments.len().min(4));
        arguments.extend(graph.numbers.iter().map(|number| format!("{number:?}f")));
        let _ = write!(
            steps,
            "    struct ggml_tensor *dst = {}(ctx, {});",
            graph.function,
            arguments.join(", ")
        );
        for sinks in sinks {
            let _ = write!(steps, "\n    {ADD_SINKS}(dst, {sinks});");
        }
        if !graph.numbers.is_empty() {
            steps += "\n    ((int32_t *)dst->op_params)[3] = GGML_PREC_F32; // Its setter has had several names.";
        }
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
        kind,
        extents: [ne0, ne1, ne2, ne3],
        offset,
        strides: [_, nb1, nb2, nb3],
        bytes,
        ..
    } = *placed;
    let (name, block_len, block_bytes) = kind.describe();
    let kind = format!("GGML_TYPE_{}", name.to_uppercase());
    let extents = format!("{}, {ne1}, {ne2}, {ne3}", ne0 * block_len);
    match placed.is_view {
        false => format!("ggml_new_tensor_4d(ctx, {kind}, {extents})"),
        true => {
            let whole =
                format!("ggml_new_tensor_1d(ctx, {kind}, {})", bytes / block_bytes * block_len);
            format!("ggml_view_4d(ctx, {whole},\n        {extents}, {nb1}, {nb2}, {nb3}, {offset})")
        }
    }
}
