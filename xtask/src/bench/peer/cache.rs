//! The comparison on the operations of the KV cache: quantising, and attention.

use super::instrument::Pool;
use super::suite::{Operations, Part, Patch, Source, Suite};

pub(in crate::bench) const SUITE: Suite = Suite {
    name: "cache",
    operations: &[&QUANTIZE, &ATTENTION],
    parts: &[
        Part {
            name: "Quantisers",
            operations: &QUANTIZE,
            scored: 50,
            sources: &[
                Source { file: "../ggml-quants.c", has_function: is_quantiser, planted: 70 },
                Source {
                    file: "arch/x86/quants.c",
                    has_function: |name| name.starts_with("quantize_row_"),
                    planted: 16,
                },
            ],
        },
        Part {
            name: "Rows of `cpy` and `set_rows`",
            operations: &QUANTIZE,
            scored: 25,
            sources: &[Source {
                file: "ops.cpp",
                has_function: |name| {
                    name.ends_with("_dup_to_q") || name.ends_with("_set_rows_impl")
                },
                planted: 45,
            }],
        },
        Part {
            name: "Reading K and V",
            operations: &ATTENTION,
            scored: 20,
            sources: &[
                Source {
                    file: "../ggml-quants.c",
                    has_function: |name| is_of_cache(name, "dequantize_row_"),
                    planted: 12,
                },
                // Most of these lines are for other processors.
                Source {
                    file: "arch/x86/quants.c",
                    has_function: |name| is_of_cache(name, "ggml_vec_dot_"),
                    planted: 70,
                },
            ],
        },
        Part {
            name: "Attention, a query at a time",
            operations: &ATTENTION,
            scored: 35,
            sources: &[Source {
                file: "ops.cpp",
                has_function: |name| name.ends_with("_flash_attn_ext_f16_one_chunk"),
                planted: 48,
            }],
        },
        Part {
            name: "Attention in tiles",
            operations: &ATTENTION,
            scored: 35,
            sources: &[Source {
                file: "ops.cpp",
                has_function: |name| name.ends_with("_flash_attn_ext_tiled"),
                planted: 48,
            }],
        },
        Part {
            name: "Splits and their joining",
            operations: &ATTENTION,
            scored: 30,
            sources: &[Source {
                file: "ops.cpp",
                has_function: |name| {
                    name.ends_with("_flash_attn_ext_f16") || name.ends_with("_reduce_partials")
                },
                planted: 42,
            }],
        },
    ],
    pool: Pool::EveryChange,
    patches: &[
        // The peer quantises a random half of its inputs with an importance matrix of ones. That search
        // takes most of its time on attention, and only moves some codes of those random inputs. No mutant
        // is on while it makes them.
        Patch {
            file: "../ggml.c",
            old: "const size_t start_row = start / n_per_row;",
            new: "const size_t start_row = start / n_per_row; mutants_enable(0); \
                  if (!ggml_quantize_requires_imatrix(type)) imatrix = NULL;",
        },
        // ggml's CPU back end has tiles and splits only for a cache of floats, and its GPU back ends have
        // them for blocks too. Here the CPU's take blocks, which a tile decodes as it is packed.
        Patch {
            file: "ops.cpp",
            old: "const bool kv_is_f32_or_f16 = (",
            new: "const bool kv_is_f32_or_f16 = (ggml_is_quantized(k->type) || ",
        },
        Patch {
            file: "ops.cpp",
            old: "const float * k_f32_src = (const float *)k_data;",
            new: "float k_row[DK]; const float * k_f32_src = (const float *)k_data; \
                  if (ggml_is_quantized(kv_type)) { \
                  ggml_get_type_traits(kv_type)->to_float(k_data, k_row, DK); k_f32_src = k_row; }",
        },
        Patch {
            file: "ops.cpp",
            old: "memcpy(V32 + tk * DV, v_data,",
            new: "if (ggml_is_quantized(kv_type)) \
                  ggml_get_type_traits(kv_type)->to_float(v_data, V32 + tk * DV, DV); \
                  else memcpy(V32 + tk * DV, v_data,",
        },
    ],
    survivors: "xtask/surviving-ggml-cache-mutants.toml",
    gives_peer_best_served: true,
};

/// The schemes that have a quantiser in qconform, by ggml's names.
const QUANTISED: [&str; 11] =
    ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q8_1", "q8_K", "iq4_nl", "q1_0", "q2_0", "mxfp4"];
/// Those that llama.cpp keeps its cache in.
const CACHED: [&str; 6] = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl"];

const QUANTIZE: Operations = Operations {
    ours: "quantize",
    theirs: "CPY,SET_ROWS",
    cases: |name| {
        format!("type_src=b?f(16|32),type_dst=({}),", name.unwrap_or(&QUANTISED.join("|")))
    },
    schemes: || QUANTISED.map(|name| if name == "q8_K" { "q8_k" } else { name }).into(),
    best_served: &["q4_0", "q8_0"],
    peer_cores: Some(6),
};

const ATTENTION: Operations = Operations {
    ours: "attention",
    theirs: "FLASH_ATTN_EXT",
    cases: |name| format!("type_(K|V|KV)=({})", name.unwrap_or(&QUANTISED.join("|"))),
    schemes: || CACHED.into(),
    best_served: &["q8_0"],
    peer_cores: Some(6),
};

fn is_quantiser(function: &str) -> bool {
    function.starts_with("best_index_")
        || function == "quantize_row_iq4_nl_impl"
        || QUANTISED.iter().any(|name| function == format!("quantize_row_{name}_ref"))
}

/// Whether a function's name is `prefix`, and then a scheme of the cache.
fn is_of_cache(function: &str, prefix: &str) -> bool {
    function
        .strip_prefix(prefix)
        .is_some_and(|rest| CACHED.iter().any(|name| rest.starts_with(name)))
}
