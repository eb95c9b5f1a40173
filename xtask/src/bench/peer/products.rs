//! The comparison on the three products.

use super::instrument::Pool;
use super::suite::{Operations, Part, Patch, Source, Suite};

pub(in crate::bench) const SUITE: Suite = Suite {
    name: "products",
    operations: &[&PRODUCTS],
    parts: &[
        Part {
            name: "Dot products",
            operations: &PRODUCTS,
            scored: 150,
            sources: &[Source { file: "arch/x86/quants.c", has_function: |_| true, planted: 420 }],
        },
        Part {
            name: "Repacked kernels",
            operations: &PRODUCTS,
            scored: 110,
            sources: &[
                Source { file: "arch/x86/repack.cpp", has_function: |_| true, planted: 420 },
                Source {
                    file: "repack.cpp",
                    has_function: |name| name.contains("x8"),
                    planted: 60,
                },
            ],
        },
        Part {
            name: "Dispatch",
            operations: &PRODUCTS,
            scored: 120,
            sources: &[
                Source { file: "ggml-cpu.c", has_function: is_product, planted: 100 },
                Source {
                    file: "repack.cpp",
                    has_function: |name| name.contains("forward_mul_mat"),
                    planted: 100,
                },
                Source { file: "tiled/tiled.cpp", has_function: is_product, planted: 100 },
            ],
        },
    ],
    pool: Pool::OneForEachLine,
    // The repacked kernels get two kinds of `x` wrong as they are (docs/findings.md). Here they refuse those.
    patches: &[Patch {
        file: "repack.cpp",
        old: "if (op->src[1]->type == GGML_TYPE_F32) {",
        new: "if (op->src[1]->type == GGML_TYPE_F32 && op->src[1]->ne[3] == 1 && \
              op->src[1]->nb[1] == op->src[1]->ne[0] * sizeof(float)) {",
    }],
    survivors: "xtask/equivalent-ggml-mutants.toml",
    gives_peer_best_served: false,
};

const PRODUCTS: Operations = Operations {
    ours: "mat_vec,mat_mul,mat_mul_id",
    theirs: "MUL_MAT,MUL_MAT_ID",
    // The peer also has cases with f16 activations, which we do not send.
    cases: |name| name.map_or(String::new(), |name| format!("type_a={name},")) + "type_b=f32",
    schemes: || {
        let all = qconform_reference::schemes().iter().filter(|scheme| scheme.is_quantised());
        all.map(|scheme| scheme.name).filter(|name| !["q8_1", "q8_k"].contains(name)).collect()
    },
    best_served: &["q4_0", "q4_k"],
    peer_cores: None,
};

fn is_product(function: &str) -> bool {
    function.contains("mul_mat")
}
