//! `attention`: each query's mean of the rows of `v`, weighted by the softmax of its scores with `k`.
//!
//! A shape's rows are the keys, its `ne2` the heads of `k` and `v`, and its `ne3` the sequences. Its own
//! extents are the queries, the heads of `q` that share one of `k`, and 2 if the rows of `v` are shorter.

mod faults;
mod inputs;
mod plan;
mod stages;
#[cfg(test)]
mod tests;

use qconform_reference::internal::{self, Attended, LiveKey, Scoring, is_within};
use qconform_reference::{Finding, Scheme};
use qconform_reports::internal::terminal::plural;

use self::inputs::Inputs;
use super::{
    Contract, Difference, Differences, Draw, EngineCall, EngineForm, Explanation, Facts, Fault, Op,
    Operation, Planner, Stage, Yields,
};
use crate::case::{Case, DST, Exactness, Holds, Operand, OperandSpec, OwnExtents, Shape, Var};
use crate::stop::Stop;

pub(super) struct Attention(&'static Facts);

pub(super) const PLAIN: Attention = Attention(&FACTS);
// An engine's other forms. A kernel gets sinks if its manifest binds them.
const WITH_SINKS: Attention = Attention(&Facts {
    operands: &OPERANDS,
    in_engines: Some(EngineCall {
        tensors: &[Q, K, V, MASK, SINKS],
        dense: &[DST, MASK, SINKS],
        ..CALL
    }),
    ..FACTS
});
const WITH_SHARED_MASK: Attention = Attention(&Facts {
    operands: &[
        OPERANDS[0],
        OPERANDS[1],
        OPERANDS[2],
        OPERANDS[3],
        OperandSpec { extents: |shape, _| [shape.rows, shape.own[0], 1, 1], ..OPERANDS[4] },
    ],
    ..FACTS
});
const WITH_ALIBI: Attention =
    Attention(&Facts { in_engines: Some(EngineCall { numbers: &[8.0, 0.0], ..CALL }), ..FACTS });
const WITH_CAP: Attention =
    Attention(&Facts { in_engines: Some(EngineCall { numbers: &[0.0, 5.0], ..CALL }), ..FACTS });

const K: Operand = Operand { slot: 6, name: "k" };
const Q: Operand = Operand { slot: 7, name: "q" };
const V: Operand = Operand { slot: 8, name: "v" };
const MASK: Operand = Operand { slot: 9, name: "mask" };
const SINKS: Operand = Operand { slot: 10, name: "sinks" };

/// In every model whose rows of `v` are shorter than those of `k`, they are so by this many elements.
const ROTARY: usize = 64;
/// Every model's head size is a multiple of this, or else no block fits it.
const HEAD_STEP: usize = 8;
/// The types that llama.cpp keeps its cache in.
const CACHE_TYPES: [&str; 9] =
    ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"];

const OPERANDS: [OperandSpec; 6] = [
    OperandSpec { operand: K, ..OperandSpec::SRC },
    OperandSpec::results(|shape, cols| {
        [value_cols(shape, cols), heads(shape), shape.own[0], shape.ne3]
    }),
    OperandSpec {
        operand: Q,
        holds: Holds::Activations,
        extents: |shape, cols| [cols, shape.own[0], heads(shape), shape.ne3],
    },
    OperandSpec {
        operand: V,
        holds: Holds::Values,
        extents: |shape, cols| [value_cols(shape, cols), shape.rows, shape.ne2, shape.ne3],
    },
    OperandSpec {
        operand: MASK,
        holds: Holds::Mask,
        extents: |shape, _| [shape.rows, shape.own[0], 1, shape.ne3],
    },
    OperandSpec {
        operand: SINKS,
        holds: Holds::Addends,
        extents: |shape, _| [heads(shape), 1, 1, 1],
    },
];

/// Its numbers are ALiBi's largest bias and the cap on scores. Zero turns either off.
const CALL: EngineCall = EngineCall {
    function: "ggml_flash_attn_ext",
    tensors: &[Q, K, V, MASK],
    dense: &[DST, MASK],
    numbers: &[0.0, 0.0],
    has_weights: false,
    // Earlier versions abort unless the mask has further rows.
    since: [0, 10],
};

const FACTS: Facts = Facts {
    name: "attention",
    operands: OPERANDS.split_at(5).0,
    own_extents: Some(&OwnExtents {
        variables: [Var::Extent(Q, 1), Var::Extent(Q, 2), Var::Extent(V, 0)],
        names: [
            "the number of queries",
            "the number of heads in a group",
            "whether v has shorter rows than k",
        ],
        row: "key",
        plural: "queries",
        fit: |shape, broadcasts| {
            shape.own[1] = if broadcasts { shape.own[1] } else { 1 };
            shape.own[2] = if shape.own[2] == 2 { 2 } else { 1 };
        },
        words: |[queries, group, shortened]| {
            let grouped =
                if group > 1 { format!(", heads in groups of {group}") } else { String::new() };
            let shorter =
                if shortened > 1 { format!(", v shorter by {ROTARY}") } else { String::new() };
            format!(
                "{queries} {}{grouped}{shorter}",
                if queries == 1 { "query" } else { "queries" }
            )
        },
    }),
    yields: Yields::Means,
    hints: &["flashattn", "attention", "attn", "sdpa"],
    usual_grid: ("query and head", "q.ne1, q.ne2, ne3"),
    in_engines: Some(CALL),
};

fn heads(shape: &Shape) -> usize {
    shape.ne2 * shape.own[1]
}

fn value_cols(shape: &Shape, cols: usize) -> usize {
    if shape.own[2] > 1 && cols > ROTARY { cols - ROTARY } else { cols }
}

/// One over the root of the head size. A subject that is told it also gets others, as some models have.
fn scale(contract: &Contract, shape: &Shape) -> f32 {
    let usual = 1.0 / (contract.cols(shape) as f32).sqrt();
    match (shape.rows + shape.own[0]) % 3 {
        1 if contract.constraints.mentions(Var::Scale) => {
            [0.625 * usual, 1.0][shape.own[0] / 2 % 2]
        }
        _ => usual,
    }
}

/// ALiBi's largest bias and the cap on scores, where the job has them.
fn bias_and_cap(contract: &Contract) -> [Option<f32>; 2] {
    let numbers = contract.op.facts().in_engines.unwrap_or(CALL).numbers;
    [0, 1].map(|at| Some(numbers[at]).filter(|number| *number != 0.0))
}

/// ALiBi's slopes fall evenly over a power of two of heads. Any further heads get slopes between those.
fn slope(max_bias: f32, head: usize, heads: usize) -> f64 {
    let whole = 1 << heads.ilog2();
    let steps = if head < whole { head as f64 + 1.0 } else { (head - whole) as f64 + 0.5 };
    (-f64::from(max_bias) * steps / whole as f64).exp2()
}

fn reference(contract: &Contract) -> internal::Attention {
    internal::Attention::new(
        contract.scheme,
        contract.values,
        contract.precision(),
        contract.allowance.truncates,
    )
}

/// The right outputs of a case, a query at a time.
struct Judge<'a> {
    contract: &'a Contract,
    case: &'a Case,
    reference: internal::Attention,
}

impl Judge<'_> {
    /// The keys that the mask leaves to a query, which is counted over all sequences.
    fn unmasked(&self, query: usize) -> Vec<(usize, f32)> {
        // Sequences may share one mask.
        let (all, keys) = (self.case.get::<f32>(MASK), self.case.shape.rows);
        let mask = &all[query * keys % all.len()..][..keys];
        mask.iter().copied().enumerate().filter(|(_, mask)| *mask != f32::NEG_INFINITY).collect()
    }

    /// The number of the first row of `k` and `v` that a head of a query reads.
    fn first_row(&self, query: usize, head: usize) -> usize {
        let Shape { rows, ne2, own: [queries, group, _], .. } = self.case.shape;
        (query / queries * ne2 + head / group) * rows
    }

    fn attend(&self, query: usize, head: usize, unmasked: &[(usize, f32)]) -> Attended {
        let (contract, case, shape) = (self.contract, self.case, &self.case.shape);
        let (cols, queries, values) =
            (contract.cols(shape), shape.own[0], contract.values_of(case, V));
        let [key_bytes, value_bytes] =
            [case.blocks.len(), values.len()].map(|bytes| bytes / (shape.rows * shape.batches()));
        let first = self.first_row(query, head);
        let live = unmasked.iter().map(|&(key, mask)| LiveKey {
            key: &case.blocks[(first + key) * key_bytes..][..key_bytes],
            value: &values[(first + key) * value_bytes..][..value_bytes],
            mask,
        });
        let q_row = (query / queries * heads(shape) + head) * queries + query % queries;
        let q = &case.get::<f32>(Q)[q_row * cols..][..cols];
        let [max_bias, cap] = bias_and_cap(contract);
        let scoring = Scoring {
            scale: scale(contract, shape),
            cap,
            slope: max_bias.map(|max_bias| slope(max_bias, head, heads(shape))),
            sink: case.inputs.get(&SINKS).map(|sinks| f32::from_bits(sinks[head])),
        };
        self.reference.attend(q, scoring, &Vec::from_iter(live), case.exactness == Exactness::Exact)
    }
}

/// The place of the heaviest among the unmasked keys.
fn heaviest(attended: &Attended) -> usize {
    let weights = &attended.weights;
    (0..weights.len()).rev().max_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0)
}

impl Operation for Attention {
    fn facts(&self) -> &'static Facts {
        self.0
    }

    fn optional_inputs(&self) -> &'static [OperandSpec] {
        &OPERANDS[self.0.operands.len()..]
    }

    fn own_engine_forms(&self) -> Vec<EngineForm> {
        let further = |name, op| EngineForm {
            name,
            schemes: &["f16", "q8_0", "q4_0"],
            ..EngineForm::usual(op)
        };
        vec![
            EngineForm::usual(Op(&PLAIN)),
            further("sinks", Op(&WITH_SINKS)),
            further("alibi", Op(&WITH_ALIBI)),
            further("softcap", Op(&WITH_CAP)),
            EngineForm {
                schemes: &["f16", "q8_0"],
                ..further("shared_mask", Op(&WITH_SHARED_MASK))
            },
        ]
    }

    fn takes(&self, scheme: &Scheme) -> bool {
        scheme.values()[0].scale_format().is_some()
    }

    fn usual_values(&self, scheme: &'static Scheme) -> Vec<&'static Scheme> {
        let others = CACHE_TYPES
            .into_iter()
            .filter(|name| CACHE_TYPES.contains(&scheme.name) && *name != scheme.name);
        [scheme].into_iter().chain(others.filter_map(Scheme::named)).collect()
    }

    fn constrain(&self, contract: &mut Contract) {
        let (constraints, length) = (&mut contract.constraints, Var::Extent(V, 0));
        constraints.require(length, contract.values.block_len);
        constraints.require(Var::Cols, HEAD_STEP);
        constraints.require(Var::Cols, constraints.multiple(length));
        if !ROTARY.is_multiple_of(constraints.multiple(length)) {
            constraints.mentioned.remove(&length);
        }
        constraints.multiples.remove(&length);
        // A kernel that is told only the heads of `q` has as many in `k`.
        if constraints.mentions(Var::Extent(Q, 2)) && !constraints.mentions(Var::Ne2) {
            constraints.mentioned.insert(Var::Ne2);
            constraints.broadcasts = false;
        }
    }

    fn scale(&self, contract: &Contract, shape: &Shape) -> Option<f32> {
        Some(scale(contract, shape))
    }

    fn rows_worked(&self, shape: &Shape) -> usize {
        shape.rows * shape.own[0] * shape.own[1]
    }

    fn counts(&self, contract: &Contract, shape: &Shape) -> Vec<(&'static str, usize)> {
        let several =
            [("heads", heads(shape)), ("queries", shape.own[0]), ("sequences", shape.ne3)];
        let several = several.into_iter().filter(|(_, count)| *count > 1);
        several
            .chain([("keys", shape.rows), ("elements in a head", contract.cols(shape))])
            .collect()
    }

    fn compare(
        &self,
        contract: &Contract,
        case: &Case,
        output: &[u8],
        differences: &mut Differences<'_>,
    ) -> u64 {
        let (judge, kind) =
            (Judge { contract, case, reference: reference(contract) }, contract.output);
        let [length, heads, queries, sequences] = contract.extents(DST, &case.shape);
        for query in 0..queries * sequences {
            let unmasked = judge.unmasked(query);
            for head in 0..heads {
                let first = (query * heads + head) * length;
                let attended = (!unmasked.is_empty()).then(|| judge.attend(query, head, &unmasked));
                let key = attended.as_ref().map_or(0, |attended| unmasked[heaviest(attended)].0);
                let source = (judge.first_row(query, head) + key) * contract.cols(&case.shape);
                for (at, index) in (first..first + length).enumerate() {
                    let (exact, error) =
                        attended.as_ref().map_or((f64::NAN, f64::NAN), |attended| {
                            (attended.exact[at], attended.errors[at])
                        });
                    let (expected, actual) = (kind.nearest(exact), kind.read(output, index));
                    let finding = match () {
                        _ if !(exact + error).is_finite() => Finding::Unjudged,
                        _ if actual == expected => continue,
                        // Only a snapshot needs to hear of an output that is right but not the nearest.
                        _ if is_within(exact, error, kind, actual) => match differences.counts {
                            Some(_) => continue,
                            None => Finding::Exact,
                        },
                        _ => Finding::Wrong,
                    };
                    (differences.report)(Difference { index, source, expected, actual, finding });
                }
            }
        }
        (length * heads * queries * sequences) as u64
    }

    fn explain(&self, contract: &Contract, case: &Case, difference: &Difference) -> Explanation {
        let judge = Judge { contract, case, reference: reference(contract) };
        let [length, heads, queries, _] = contract.extents(DST, &case.shape);
        let (at, head, query) = (
            difference.index % length,
            difference.index / length % heads,
            difference.index / length / heads,
        );
        let unmasked = judge.unmasked(query);
        let attended = judge.attend(query, head, &unmasked);
        let (top, count) = (heaviest(&attended), unmasked.len());
        let of = match count {
            1 if !case.inputs.contains_key(&SINKS) => {
                format!("the value of key {}, the only one unmasked", unmasked[top].0)
            }
            _ => format!(
                "a mean over {count} {}, of which key {} weighs most, with {:.3}%",
                plural(count, "key"),
                unmasked[top].0,
                100.0 * attended.weights[top]
            ),
        };
        let sequence = if case.shape.ne3 > 1 {
            format!(" of sequence {}", query / queries)
        } else {
            String::new()
        };
        let formula = format!(
            "element {at} of head {head} for query {}{sequence}: {of}; rounding can move it by {:.2e} at most",
            query % queries,
            attended.errors[at]
        );
        Explanation { formula, has_column: false }
    }

    fn complete_case(&self, draw: &mut Draw<'_>, _: bool) {
        Inputs::Few.make(draw);
    }

    fn plan(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::generated(planner)
    }

    fn plan_real_sizes(&self, planner: &mut Planner<'_>) -> Result<(), Stop> {
        plan::real_sizes(planner)
    }

    fn faults(&self, contract: &Contract) -> Vec<Fault> {
        faults::all(contract)
    }

    fn stages(&self, contract: &Contract, case: &Case) -> Vec<Stage> {
        stages::all(contract, case)
    }

    fn left_out(&self, contract: &Contract) -> Vec<&'static str> {
        let mut phrases = vec![match contract.is_of_engine {
            true => "every query had a key, and all heads had one mask",
            false => "every query had a key, and none had ALiBi or a cap on its scores",
        }];
        phrases.extend(
            contract
                .f16_precision
                .then_some("faults as small as a few roundings in f16 were within the bound"),
        );
        phrases.extend(plan::is_brief(contract).then_some(
            "an engine's rarer forms and pairs of schemes had a sample of the codes and shapes",
        ));
        phrases
    }
}
