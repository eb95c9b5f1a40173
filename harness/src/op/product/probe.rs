//! Finds out what a path narrows, from a few launches in the very shape that takes it.
//!
//! Each launch has an answer that every known arithmetic predicts differently. An answer that none
//! predicts counts as narrowing nothing, so the cases that follow fail, and nothing is excused.

use std::cmp::Reverse;

use qconform_reference::internal::{
    Arithmetic, CutSums, GROUPS, MAX_CODE, Precision, Width, lowest_bit,
};
use qconform_reference::{Output, Role, Scheme, fast};
use qconform_vectors::internal::{Product, ProductPurpose, set_ordinary_scales};
use qconform_vectors::varied;

use super::X;
use crate::case::{Holds, Shape};
use crate::op::{Capacity, Contract, Paths, Series};
use crate::stop::{Failure, Stop};
use crate::sync::lock;

/// Probes look at no more of a row than the longest group of activations.
const HEAD: usize = 256;
/// Rows of weights that are tried for one on which the arithmetics differ.
const CANDIDATES: u64 = 256;
/// Beside an activation this many times as large, another vanishes from an 8-bit group.
const DWARFING: f32 = 256.0;
/// It has 13 significant bits, and is another number in f16 and again in bf16.
const WIDE_X: f32 = 1.0 + 1.0 / 512.0 + 1.0 / 4096.0;
/// As f8 under the scale of one that the first gives, the second is 16.
const F8_X: [f32; 2] = [448.0, 16.5];
/// Weights that are sent to see whether they are narrowed. One alone could round as it was by chance.
const WEIGHTS: usize = 4;
/// An f32 weight times an activation is this close to the exact product, as a share of its terms.
const F32_ERROR: f64 = 1.0 / (1 << 20) as f64;
/// Four roundings to f16 move it by no more than this.
const F16_ERROR: f64 = 1.0 / 256.0;

/// Probes a shape, unless that has been done, and holds its arithmetic against the manifest's.
pub(super) fn prepare(subject: &dyn Capacity, shape: &Shape) -> Result<(), Stop> {
    let contract = subject.contract();
    let Some(paths) = contract.paths.as_ref().filter(|paths| paths.get(shape).is_none()) else {
        return Ok(());
    };
    let probe = Probe {
        subject,
        contract,
        paths,
        shape: *shape,
        cols: contract.cols(shape).min(HEAD),
        has_lone_expert: false,
    };
    let arithmetic = probe.arithmetic()?;
    paths.insert(*shape, arithmetic);
    match paths.limit {
        Some(limit) if !arithmetic.is_within(limit) => Err(Failure::Answer(format!(
            "the path for {} has {arithmetic}, and the manifest allows only {limit}",
            contract.constraints.words(shape)
        ))
        .into()),
        _ => Ok(()),
    }
}

/// Probes a kernel that has failed a case. If it narrows more than its manifest says, and the case
/// is right once it is made for that arithmetic, returns the sentence that tells so.
pub(super) fn other_arithmetic(
    subject: &dyn Capacity,
    series: &Series,
    index: u64,
) -> Result<Option<String>, Stop> {
    let (contract, shape) = (subject.contract(), series.shape);
    let Some((paths, declared)) =
        contract.paths.as_ref().and_then(|paths| Some((paths, paths.declared?)))
    else {
        return Ok(None);
    };
    if contract.output != Output::F32 {
        return Ok(None);
    }
    let probe = Probe {
        subject,
        contract,
        paths,
        shape,
        cols: contract.cols(&shape).min(HEAD),
        has_lone_expert: false,
    };
    let found = match contract.activation_type() {
        Some(_) => probe.arithmetic()?,
        None => {
            let (weights, sum) =
                probe.weights_and_sum(Width::Q8(contract.activations.block_len))?;
            Arithmetic { weights, sum, ..declared }
        }
    };
    if found.is_within(declared) {
        return Ok(None);
    }
    paths.insert(shape, found);
    let case = series.case(contract, index);
    paths.remove(&shape);
    let case = case?;
    let is_right = contract.mismatches(&case, &subject.output(&case)?).is_empty();
    Ok(is_right.then(|| {
        format!(
            "the first case that failed is right for \"{found}\", and the kernel was checked for \
             \"{declared}\"; if it narrows on purpose, say so in `arithmetic`"
        )
    }))
}

#[derive(Clone, Copy)]
struct Probe<'a> {
    subject: &'a dyn Capacity,
    contract: &'a Contract,
    paths: &'a Paths,
    shape: Shape,
    /// How much of a row is used.
    cols: usize,
    /// All tokens use the same experts, unless this gives the first output an expert of its own.
    has_lone_expert: bool,
}

/// The start of a row, and its decoded weights.
pub(in crate::op) struct Head {
    blocks: Vec<u8>,
    weights: Vec<f32>,
}

impl Head {
    /// The varied blocks of this number, after `change`.
    fn new(contract: &Contract, cols: usize, number: u64, change: impl Fn(&mut [u8])) -> Self {
        let (scheme, paths) =
            (contract.scheme, contract.paths.as_ref().expect("only paths are probed"));
        let (mut blocks, mut weights) =
            (vec![0; cols / scheme.block_len * scheme.block_bytes], vec![0.0; cols]);
        paths
            .supply
            .get_or_init(|| varied(scheme, 0))
            .fill(number * (cols / scheme.block_len) as u64, &mut blocks);
        change(&mut blocks);
        fast::decode(scheme, &blocks, &mut weights);
        Self { blocks, weights }
    }

    fn dot(&self, x: &[f32]) -> f64 {
        self.weights.iter().zip(x).map(|(weight, x)| f64::from(*weight) * f64::from(*x)).sum()
    }
}

/// Whether the first weight's scale times its sub-scale would round in f16, if it has one.
fn has_odd_sub_scale(scheme: &Scheme, head: &Head) -> bool {
    let values = scheme.depends(0).iter().map(|&place| &scheme.values()[place]);
    let mut numbers = values
        .filter(|value| value.role == Role::SubScale)
        .map(|value| value.number(value.get(&head.blocks)));
    numbers.all(|number| number.abs() > 2.0 * lowest_bit(number))
}

impl Probe<'_> {
    fn arithmetic(&self) -> Result<Arithmetic, Stop> {
        if self.contract.scheme.block_bytes == 1 && self.cols > 1 && self.has_f8_x()? {
            return Ok(Arithmetic { x: Width::F8, ..Arithmetic::default() });
        }
        let mut arithmetic = self.groups_and_sum()?;
        // An engine may multiply expert by expert, each on the path for its own count of tokens. The
        // inputs for a crowded one suit any other, unless only one of the two has 8-bit activations.
        let Shape { ne2, own: [tokens, used, _], .. } = self.shape;
        if self.contract.op.holding(Holds::Experts).is_some()
            && tokens > 1
            && used < ne2
            && (Self { has_lone_expert: true, ..*self }).groups_and_sum()?.x != arithmetic.x
        {
            lock(&self.paths.needs_even_experts).insert(self.shape);
        }
        if arithmetic.sum == Width::F32 {
            (arithmetic.weights, arithmetic.sum) = self.weights_and_sum(arithmetic.x)?;
        }
        if arithmetic.sum != Width::F32 {
            // Nothing wider can show in such a sum.
            (arithmetic.x, arithmetic.weights) = (arithmetic.sum, arithmetic.sum);
        } else if arithmetic.x == Width::F32 {
            arithmetic.x = self.float_x()?;
        }
        Ok(arithmetic)
    }

    fn has_f8_x(&self) -> Result<bool, Stop> {
        let head = self.head(|head| head.weights[1] != 0.0);
        Ok(self.launch(&[&head], &F8_X)?[0] == head.dot(&[F8_X[0], F8_X[1].floor()]))
    }

    /// Every right answer to `x`, which is on the grid of `width`.
    fn answers(&self, head: &Head, width: Width, x: &[f32]) -> Vec<f64> {
        let cut = CutSums::of(self.contract.scheme).filter(|_| width == Width::Q8(GROUPS[0]));
        let mut whole_x = x.to_vec();
        whole_x.resize(head.weights.len(), 0.0);
        let cut = cut.into_iter().flat_map(|cut| cut.dots(&head.blocks, &head.weights, &whole_x));
        [head.dot(x)].into_iter().chain(cut.map(f64::from)).collect()
    }

    /// Whether activations go to 8 bits and in which groups, and the type of the sum.
    fn groups_and_sum(&self) -> Result<Arithmetic, Stop> {
        // The small activations come in pairs that cancel, since Q8_1 may keep their unrounded sum.
        let mut x = vec![0.0; HEAD];
        x[0] = MAX_CODE * DWARFING;
        for at in [2, GROUPS[0], GROUPS[1], GROUPS[2]] {
            (x[at], x[at + 1]) = (MAX_CODE, -MAX_CODE);
        }
        x.truncate(self.cols);
        let is_quantised = self.contract.scheme.is_quantised();
        let widths = [Width::F32]
            .into_iter()
            .chain(GROUPS.map(Width::Q8).into_iter().filter(|_| is_quantised));
        let widths: Vec<_> = widths
            .filter(
                |width| !matches!(width, Width::Q8(group) if group / 2 >= self.cols.max(GROUPS[0])),
            )
            .collect();
        let predict = |head: &Head, width: Width| {
            let mut x = x.clone();
            width.narrow(&mut x);
            self.answers(head, width, &x)
        };
        let narrow =
            if self.contract.scheme.name == Output::Bf16.name() { Width::Bf16 } else { Width::F16 };
        let is_narrow = |sum: f64| f64::from(narrow.nearest(sum as f32)) == sum;
        let head = self.head(|head| {
            let sums: Vec<_> = widths.iter().map(|&width| predict(head, width)).collect();
            let is_new = |at: usize| sums[..at].iter().flatten().all(|sum| !sums[at].contains(sum));
            (0..sums.len()).all(is_new) && !is_narrow(sums[0][0])
        });
        let actual = self.launch(&[&head], &x)?[0];
        if let Some(&x) = widths.iter().find(|&&width| predict(&head, width).contains(&actual)) {
            // A row too short for a longer group is taken to have the shortest.
            return Ok(Arithmetic { x, ..Arithmetic::default() });
        }
        let sizes: f64 =
            head.weights.iter().zip(&x).map(|(weight, x)| f64::from(weight * x).abs()).sum();
        let is_near = (actual - head.dot(&x)).abs() <= sizes * 8.0 / f64::from(narrow.span());
        Ok(Arithmetic {
            sum: if is_near && is_narrow(actual) { narrow } else { Width::F32 },
            ..Arithmetic::default()
        })
    }

    fn float_x(&self) -> Result<Width, Stop> {
        let head = self.head(|head| head.weights[0] != 0.0);
        let actual = self.launch(&[&head], &[WIDE_X])?[0];
        let fits = |width: &Width| head.dot(&[width.nearest(WIDE_X)]) == actual;
        Ok([Width::F16, Width::Bf16].into_iter().find(fits).unwrap_or_default())
    }

    /// Whether weights with as many bits as can be had come through whole. Their products also show
    /// an f16 sum that the first launch missed: in a short row, or in each thread's own part only.
    fn weights_and_sum(&self, x: Width) -> Result<(Width, Width), Stop> {
        let entry = [MAX_CODE / 128.0];
        let heads: Vec<_> =
            self.paths.full_heads.get_or_init(|| full_heads(self.contract)).iter().collect();
        let (mut is_narrowed, mut are_f16) = (false, true);
        for heads in heads.chunks(self.shape.rows) {
            for (head, actual) in heads.iter().zip(self.launch(heads, &entry)?) {
                let size = size(self.contract, head) * f64::from(entry[0]);
                let errors =
                    self.answers(head, x, &entry).into_iter().map(|answer| (actual - answer).abs());
                let error = errors.fold(f64::INFINITY, f64::min);
                is_narrowed |= error > F32_ERROR * size && error <= F16_ERROR * size;
                are_f16 &= f64::from(Width::F16.nearest(actual as f32)) == actual;
            }
        }
        let width = |is_f16| if is_f16 { Width::F16 } else { Width::F32 };
        Ok((width(is_narrowed), width(is_narrowed && are_f16)))
    }

    /// The first light head that `is_telling`, or else the last. Its scales are powers of two, and
    /// its sub-scales small.
    fn head(&self, is_telling: impl Fn(&Head) -> bool) -> Head {
        let (scheme, cols) = (self.contract.scheme, self.cols);
        let head = |seed| {
            let product = Product {
                scheme,
                arithmetic: Arithmetic::default(),
                cols,
                columns: 0,
                seed,
                has_subnormals: false,
            };
            Head::new(self.contract, cols, seed, |blocks| {
                drop(product.make(ProductPurpose::Probe, blocks))
            })
        };
        (0..CANDIDATES).map(head).find(is_telling).unwrap_or_else(|| head(CANDIDATES))
    }

    /// The first outputs, when the rows repeat one head after another, and every column starts with
    /// `x` and goes on with zeros.
    fn launch(&self, heads: &[&Head], x: &[f32]) -> Result<Vec<f64>, Stop> {
        let row_bytes = self.shape.row_blocks * self.contract.scheme.block_bytes;
        let rows =
            heads.iter().flat_map(|head| head.blocks.iter().copied().cycle().take(row_bytes));
        let mut case = self.contract.case(self.shape, rows.collect());
        for column in case.get_mut::<f32>(X).chunks_mut(self.contract.cols(&self.shape)) {
            column[..x.len()].copy_from_slice(x);
        }
        if let Some(ids) = self.contract.op.holding(Holds::Experts) {
            let (ids, used) = (case.get_mut::<u32>(ids), self.shape.own[1] as u32);
            ids.iter_mut().zip((0..used).cycle()).for_each(|(id, expert)| *id = expert);
            ids[0] = if self.has_lone_expert { used } else { 0 };
        }
        let output = self.subject.output(&case)?;
        Ok((0..heads.len()).map(|row| Output::F32.to_f64(Output::F32.read(&output, row))).collect())
    }
}

/// The sum of the magnitudes of the terms of a head's first weight.
fn size(contract: &Contract, head: &Head) -> f64 {
    contract.terms_in(Precision::F16).size(&head.blocks[..contract.scheme.block_bytes])
}

/// Single blocks whose scales have full mantissas. Where the scheme allows it, the first weight is
/// large, and rounding it or its effective scale to f16 moves it by a good part of a last place.
fn full_heads(contract: &Contract) -> Vec<Head> {
    let scheme = contract.scheme;
    let head = |seed| {
        Head::new(contract, scheme.block_len, seed, |blocks| {
            set_ordinary_scales(scheme, Precision::F16, seed, blocks)
        })
    };
    let mut heads: Vec<_> = (0..CANDIDATES).map(head).collect();
    heads.sort_by_cached_key(|head| {
        let moved = f64::from(Width::F16.nearest(head.weights[0]) - head.weights[0]).abs();
        let share = |number: f64| (number / size(contract, head)).to_bits();
        Reverse((
            has_odd_sub_scale(scheme, head),
            share(moved),
            share(head.weights[0].abs().into()),
        ))
    });
    heads.truncate(WEIGHTS);
    heads
}
