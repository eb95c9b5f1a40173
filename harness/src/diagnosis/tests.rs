//! Faults of a launch, as closures: each is a right subject with one wrong address, term or output.

use qconform_reference::internal::{Arithmetic, Width};
use qconform_reference::{Scheme, fast};

use crate::case::{Holds, Shape, Var};
use crate::clock::Clock;
use crate::op::tests::{diagnosed, named, says, told_everything, write_output};
use crate::op::{Contract, Op, Paths};
use crate::subject::{self, Layout};

/// What a subject does differently from a right one. Each gets the shape first.
#[derive(Clone, Copy)]
struct Way {
    /// The bytes from one block to the next, and the scheme that they are decoded as.
    blocks: Option<(usize, &'static str)>,
    /// The row of weights that is read for one.
    row: fn(usize) -> usize,
    /// The matrix for a batch, given how many batches share one, or for an expert's number.
    matrix: fn(&Shape, usize, usize) -> usize,
    /// How many times a column counts, given the length of a row.
    times: fn(&Shape, usize, usize) -> f32,
    /// Whether the output at a place in a row, and in a row or column, is written.
    writes: fn(&Shape, usize, usize) -> bool,
    /// The place in a row of the activation that a weight meets.
    meets: fn(usize) -> usize,
    /// The column of activations that is read for one, given the row of the output.
    column: fn(usize, usize) -> usize,
    /// What becomes of each block of 8-bit activations before it is decoded, given its number.
    packed: fn(&mut [u8], usize),
}

const RIGHT: Way = Way {
    blocks: None,
    row: |row| row,
    matrix: |_, batch, share| batch / share,
    times: |_, _, _| 1.0,
    writes: |_, _, _| true,
    meets: |k| k,
    column: |column, _| column,
    packed: |_, _| {},
};

/// All rows, decoded.
fn weights(way: Way, scheme: &'static Scheme, layout: &Layout, source: &[u8]) -> Vec<f32> {
    let (stride, read_as) = way.blocks.map_or((scheme.block_bytes, scheme), |(stride, name)| {
        (stride, Scheme::named(name).unwrap())
    });
    let dense =
        if way.blocks.is_some() { source.into() } else { layout.regions[0].view.gather(source) };
    let block = |number: usize| {
        dense
            .get(number * stride..)
            .and_then(|rest| rest.get(..read_as.block_bytes))
            .map_or(vec![0; read_as.block_bytes], <[u8]>::to_vec)
    };
    let mut weights = vec![0.0; layout.shape.blocks() * scheme.block_len];
    fast::decode(
        read_as,
        &Vec::from_iter((0..layout.shape.blocks()).flat_map(block)),
        &mut weights,
    );
    weights
}

fn compute(
    way: Way,
    op: Op,
    scheme: &'static Scheme,
    layout: &Layout,
    buffers: &[&mut [u8]],
) -> Vec<f32> {
    let (shape, weights) = (&layout.shape, weights(way, scheme, layout, buffers[0]));
    let input = |at: usize| {
        bytemuck::pod_collect_to_vec::<u8, u32>(&layout.regions[at].view.gather(buffers[at]))
    };
    let (cols, [length, n1, n2, _]) =
        (shape.row_blocks * scheme.block_len, layout.regions[1].view.extents);
    let mut output: Vec<f32> =
        bytemuck::pod_collect_to_vec(&layout.regions[1].view.gather(buffers[1]));
    let activations = || {
        let (view, q8_1) = (layout.regions[2].view, Scheme::named("q8_1").unwrap());
        let mut bytes = view.gather(buffers[2]).into_owned();
        if view.item != q8_1.block_bytes {
            return bytemuck::pod_collect_to_vec::<u8, f32>(&bytes);
        }
        bytes.chunks_mut(view.item).enumerate().for_each(|(at, block)| (way.packed)(block, at));
        let mut x = vec![0.0; bytes.len() / view.item * q8_1.block_len];
        fast::decode(q8_1, &bytes, &mut x);
        x
    };
    let (x, ids) =
        (op.is_product().then(activations), op.holding(Holds::Experts).map(|_| input(3)));
    for (column, output) in output.chunks_mut(length).enumerate() {
        let (matrix, x_row) = match &ids {
            Some(ids) => (
                (way.matrix)(shape, ids[column] as usize, 1),
                column % n1 % shape.own[2] + column / n1 * shape.own[2],
            ),
            None => {
                let [r2, r3] = if x.is_some() { [shape.own[1], shape.own[2]] } else { [1, 1] };
                (
                    (way.matrix)(shape, column / n1 % n2, r2) + shape.ne2 * (column / n1 / n2 / r3),
                    column,
                )
            }
        };
        for (at, output) in
            output.iter_mut().enumerate().filter(|(at, _)| (way.writes)(shape, *at, column % n1))
        {
            let Some(x) = &x else {
                *output = weights[column * cols + at];
                continue;
            };
            let (row, x) = (
                &weights[(matrix * shape.rows + (way.row)(at)) * cols..],
                &x[(way.column)(x_row, at) * cols..],
            );
            *output =
                (0..cols).map(|k| row[k] * x[(way.meets)(k)] * (way.times)(shape, k, cols)).sum();
        }
    }
    output
}

/// `prepare` changes the contract of a subject that is told everything.
fn diagnose_as(op: Op, scheme: &str, way: Way, prepare: fn(&mut Contract)) -> String {
    let (scheme, clock) = (Scheme::named(scheme).unwrap(), Clock::new(&drop));
    let mut contract = told_everything(op, scheme);
    prepare(&mut contract);
    let subject = subject::of_closure(contract, &clock, move |layout, buffers| {
        let output = compute(way, op, scheme, layout, buffers);
        write_output(layout, buffers, bytemuck::cast_slice(&output));
    });
    diagnosed(&subject).1
}

/// Of a subject that is told only the rows and their length.
fn tight(op: &str, scheme: &str, way: Way) -> String {
    diagnose_as(named(op), scheme, way, |contract| {
        contract.constraints.mentioned = [Var::Rows, Var::Cols].into()
    })
}

fn product(op: &str, way: Way) -> String {
    diagnose_as(named(op), "q4_0", way, |contract| {
        contract.paths = Some(Paths::declared(Arithmetic::default()))
    })
}

#[test]
fn the_closure_is_right_without_a_fault() {
    assert_eq!(
        [
            tight("dequant", "q2_k", RIGHT),
            tight("mat_vec", "q4_0", RIGHT),
            product("mat_mul", RIGHT),
            product("mat_mul_id", RIGHT)
        ],
        [""; 4]
    );
}

#[test]
fn a_fault_that_holds_within_one_group_is_not_claimed_for_all_rows() {
    let found = tight("mat_vec", "q4_0", Way { row: |row| row / 64 * 64, ..RIGHT });
    says(&found, &["cause: behaves as if src is read from the first row of each 64, on all "]);
}

#[test]
fn a_wrong_stride_of_blocks_and_a_wrong_scheme_are_named() {
    for op in ["dequant", "mat_vec"] {
        says(
            &tight(op, "q2_k", Way { blocks: Some((72, "q2_k")), ..RIGHT }),
            &["a stride of 72 bytes for each block, not 84"],
        );
        says(
            &tight(op, "q5_0", Way { blocks: Some((18, "q4_0")), ..RIGHT }),
            &["the blocks are decoded as q4_0, not as q5_0"],
        );
    }
}

#[test]
fn a_return_after_the_first_block_is_named() {
    let found = tight("dequant", "q4_0", Way { writes: |_, at, _| at < 32, ..RIGHT });
    says(&found, &["as if all blocks of a row but the first are never written, on all"]);
    let found = tight("mat_vec", "q4_0", Way { times: |_, at, _| f32::from(at < 32), ..RIGHT });
    says(&found, &["as if the columns from number 32 on are left out of the sum, on all"]);
}

#[test]
fn the_edge_of_a_tile_is_named_with_its_size() {
    let found = product(
        "mat_mul",
        Way { writes: |shape, _, column| column < shape.own[0] / 8 * 8, ..RIGHT },
    );
    says(
        &found,
        &["as if the columns of the output behind the last whole 8 are never written, on all"],
    );
}

#[test]
fn lost_and_repeated_parts_of_a_product_are_named() {
    let found =
        product("mat_mul", Way { times: |_, at, cols| f32::from(at < cols / 128 * 128), ..RIGHT });
    says(&found, &["as if the columns behind the last whole 128 are left out of the sum, on all"]);
    let found = product("mat_mul", Way { times: |_, at, _| 1.0 + f32::from(at < 32), ..RIGHT });
    says(&found, &["columns 0..=31 are counted twice"]);
}

#[test]
fn a_wrong_broadcast_and_a_wrong_expert_are_named() {
    says(
        &product("mat_mul", Way { matrix: |shape, batch, _| batch % shape.ne2, ..RIGHT }),
        &["the weights are broadcast by remainder along ne2"],
    );
    says(
        &product("mat_mul_id", Way { matrix: |_, id, _| id & !1, ..RIGHT }),
        &["an expert's number loses its lowest bit"],
    );
}

#[test]
fn a_fault_on_one_path_comes_with_the_counts_at_which_that_path_begins_and_ends() {
    let found = product(
        "mat_mul",
        Way {
            times: |shape, at, _| f32::from(at % 32 != 5 || !(11..=40).contains(&shape.own[0])),
            ..RIGHT
        },
    );
    says(
        &found,
        &[
            "only if the number of columns is from 11 to 40",
            "where a launch fails, it behaves as if columns 5 of every 32 are left out",
        ],
    );
}

#[test]
fn weights_that_meet_the_wrong_activations_are_named_with_both_places() {
    let way = Way { meets: |k| if k % 16 >= 12 { k - 4 } else { k }, ..RIGHT };
    for found in [product("mat_mul", way), tight("mat_vec", "q6_k", way)] {
        says(
            &found,
            &[
                "as if in every 16 weights of a row, each of columns 12..=15 meets the x of 4 places before (x[8] for column 12), on all",
            ],
        );
    }
}

#[test]
fn a_sum_that_keeps_only_its_last_round_is_named() {
    let found =
        product("mat_mul", Way { times: |_, at, cols| f32::from(at + 64 >= cols), ..RIGHT });
    says(&found, &["as if all columns but the last 64 are left out of the sum, on all"]);
}

#[test]
fn an_index_that_no_catalogue_has_is_shown_by_whose_results_the_outputs_hold() {
    let found = product(
        "mat_mul",
        Way { column: |column, row| if row % 3 == 2 { 0 } else { column }, ..RIGHT },
    );
    says(
        &found,
        &[
            "hold the right result of another place: column 1 has that of column 0; column 2 has that of column 0",
        ],
    );
    assert!(!found.contains("cause: "), "{found}");
}

#[test]
fn a_wrong_index_is_traced_where_the_results_are_no_other_output_s() {
    let times = |_: &Shape, at: usize, _| f32::from(at % 32 != 7);
    let found = product("mat_mul", Way { row: |row| row - row % 3 / 2, times, ..RIGHT });
    says(&found, &["wiring: changing row 1 of src moves the outputs of its row 2"]);
}

#[test]
fn faults_of_8_bit_activations_are_named_or_put_down_to_a_stage() {
    let diagnose = |packed| {
        diagnose_as(named("mat_mul"), "q4_0", Way { packed, ..RIGHT }, |contract| {
            contract.activations = Scheme::named("q8_1").unwrap();
            contract.paths =
                Some(Paths::declared(Arithmetic { x: Width::Q8(32), ..Arithmetic::default() }));
        })
    };
    assert_eq!(diagnose(|_, _| {}), "");
    says(
        &diagnose(|block, _| block.copy_within(2..4, 0)),
        &["as if the sum s of x is used in place of its scale d, on all"],
    );
    // Every third block of x has the scale 1.
    let found = diagnose(|block, at| {
        if at % 3 == 2 {
            block[..2].copy_from_slice(&[0, 0x3c])
        }
    });
    says(
        &found,
        &[
            "right if every block of x has the scale 1, but wrong if every block of x has the scale 1/4",
        ],
    );
}

#[test]
fn blocks_that_write_into_each_other_get_no_cause_from_the_order_that_one_run_had() {
    let (scheme, clock) = (Scheme::named("q8_0").unwrap(), Clock::new(&drop));
    let contract =
        Contract::new(Op::DEFAULT, scheme, told_everything(Op::DEFAULT, scheme).allowance);
    let subject = subject::of_closure(contract, &clock, move |layout, buffers| {
        // Each half of a block is followed by a store too many, of which the next block's own win here.
        let mut output = weights(RIGHT, scheme, layout, buffers[0]);
        output.chunks_mut(32).for_each(|block| block[16] = block[15]);
        write_output(layout, buffers, bytemuck::cast_slice(&output));
        let end = layout.regions[1].view.end();
        buffers[1][end..end + 4].fill(0);
    });
    let found = diagnosed(&subject).1;
    says(&found, &["past the end of dst"]);
    assert!(!found.contains("cause: ") && !found.contains("are right"), "{found}");
}
