//! The queries, masks and blocks of a case. Each kind makes one thing show far outside the bound.

use qconform_reference::internal::Width;
use qconform_reference::{Output, Scheme, fast};
use qconform_vectors::internal::CacheBlocks;

use super::{K, MASK, Q, SINKS, V, bias_and_cap, heads, reference, scale};
use crate::case::{Exactness, Shape};
use crate::op::{Contract, Draw, Recipe, activations};
use crate::rng::Rng;

/// The largest elements of K and of V. Hundreds of such values still add up to a finite f16.
const LARGEST_KEY: f64 = 16.0;
const LARGEST_VALUE: f64 = 128.0;
/// The same where a mean is over thousands of zeros, and should stay a normal f16.
const LARGEST_SPARSE_VALUE: f64 = 2048.0;
/// In such a mean, this many terms are not zero. The loss of any one shows beside the rounding of all.
const SPARSE_TERMS: usize = 16;
/// How far a key must lie behind another to have no weight in any type, and how far for the inverse of
/// its weight to overflow an f32.
const FAR_BEHIND: [f32; 2] = [40.0, 160.0];
/// The smallest tile of keys that a kernel has.
const TILE: usize = 16;
/// A long row has about this many edges of tiles. Work is split at multiples of larger tiles.
const MAX_TILES: usize = 128;
/// Coprime to every head size, so that steps of it visit every position.
const POSITION_STEP: usize = 37;

/// A kind of input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Inputs {
    /// Each query has up to four keys, one of them at an edge, with weights that depend on three
    /// elements of each. A wrong address in any operand shows.
    Few,
    /// Each query has one key, so it gets that key's row of V. Those rows go through every code.
    OneKey,
    /// The same under scales with every bit in use.
    FullScales,
    /// A query picks one element of one key, and the mask takes that score back to zero. A second key is
    /// all zeros. The two then weigh the same only if that code is read rightly.
    Balanced,
    /// As `Balanced`, but every element of the query counts, and adds to the score.
    Aligned,
    /// One key at an edge is far ahead of many others, and all scores are far from zero.
    Lead,
    /// The query is zero, and so are most rows of V. All keys weigh the same.
    Even,
    /// The same, but stretches of keys are masked out or weigh less.
    Stretches,
    /// The same with one mask for all queries, so that whole tiles of it are hidden, zero or neither.
    Tiles,
    /// The same with no key hidden, and a mask that differs from key to key.
    Unhidden,
    /// Real scales and a dense query, under a causal mask.
    Ordinary,
}

impl From<Inputs> for Recipe {
    fn from(inputs: Inputs) -> Self {
        let mut recipe = Self::new(move |draw| inputs.make(draw));
        recipe.is_portable = false;
        recipe.general_name = Some(match inputs {
            Inputs::Few => "usual",
            Inputs::OneKey => "one key",
            Inputs::FullScales => "full scales",
            Inputs::Balanced => "balanced",
            Inputs::Aligned => "aligned",
            Inputs::Lead => "lead",
            Inputs::Even => "even",
            Inputs::Stretches => "stretches",
            Inputs::Tiles => "tiles",
            Inputs::Unhidden => "unhidden",
            Inputs::Ordinary => "ordinary",
        });
        recipe
    }
}

/// K or V.
struct Cache {
    scheme: &'static Scheme,
    maker: CacheBlocks,
    blocks: Vec<u8>,
    row_bytes: usize,
}

/// A case in the making.
struct Maker<'a> {
    contract: &'a Contract,
    shape: Shape,
    cols: usize,
    /// The case's number in its series.
    index: usize,
    rng: &'a mut Rng,
    keys: Cache,
    values: Cache,
    q: Vec<f32>,
    mask: Vec<f32>,
    edges: Vec<usize>,
}

/// The keys on either side of where a kernel's tiles or splits meet, the last and the first key first.
fn edges(keys: usize) -> Vec<usize> {
    let tile = TILE.max(keys.next_power_of_two() / MAX_TILES);
    let splits = (2..=8).flat_map(|parts| (1..parts).map(move |part| part * keys.div_ceil(parts)));
    let starts = (1..keys.div_ceil(tile))
        .rev()
        .map(|count| count * tile)
        .chain(splits)
        .filter(|&start| start < keys);
    let mut is_taken = vec![false; keys];
    let all = [keys - 1, 0].into_iter().chain(starts.flat_map(|start| [start - 1, start]));
    all.filter(|&key| !std::mem::replace(&mut is_taken[key], true)).collect()
}

impl Inputs {
    /// How many cases of a shape it takes to show all that the kind is for.
    pub fn cases(self, contract: &Contract, shape: &Shape) -> usize {
        let (queries, edges) = (shape.own[0] * shape.ne3, edges(shape.rows).len());
        let patterns = |scheme| CacheBlocks::new(scheme, 0, 1.0).patterns();
        let value_blocks = contract.items(V, shape)[0];
        match self {
            Self::Few => contract.cols(shape).div_ceil(3 * queries * heads(shape)),
            Self::OneKey => patterns(contract.values)
                .div_ceil(shape.own[0].min(edges) * shape.batches() * value_blocks),
            Self::Balanced => {
                let rounds = contract.scheme.block_len.div_ceil(heads(shape));
                (patterns(contract.scheme) * rounds)
                    .div_ceil(shape.own[0].min(shape.rows) * shape.ne3)
                    .max(4)
            }
            Self::Lead => edges.div_ceil(queries),
            Self::Even => edges.div_ceil(SPARSE_TERMS * shape.batches() * value_blocks),
            Self::FullScales | Self::Aligned | Self::Stretches | Self::Ordinary => 2,
            Self::Tiles | Self::Unhidden => 1,
        }
    }

    pub fn make(self, draw: &mut Draw<'_>) {
        let (contract, shape) = (draw.contract, draw.case.shape);
        let has_full_scales = matches!(self, Self::FullScales | Self::Ordinary);
        let mut cache = |operand, scheme: &'static Scheme, largest| {
            let mut maker = CacheBlocks::new(scheme, draw.rng.below(usize::MAX) as u64, largest);
            let row_bytes = contract.items(operand, &shape)[0] * scheme.block_bytes;
            let mut blocks = vec![0; row_bytes * shape.rows * shape.batches()];
            maker.fill(&mut blocks, has_full_scales);
            Cache { scheme, maker, blocks, row_bytes }
        };
        let largest = if matches!(self, Self::Even | Self::Stretches | Self::Tiles | Self::Unhidden)
        {
            LARGEST_SPARSE_VALUE
        } else {
            LARGEST_VALUE
        };
        let (keys, values) =
            (cache(K, contract.scheme, LARGEST_KEY), cache(V, contract.values, largest));
        let mut maker = Maker {
            contract,
            shape,
            cols: contract.cols(&shape),
            index: draw.index as usize,
            rng: &mut draw.rng,
            keys,
            values,
            q: vec![0.0; draw.case.inputs[&Q].len()],
            mask: vec![f32::NEG_INFINITY; shape.rows * shape.own[0] * shape.ne3],
            edges: edges(shape.rows),
        };
        match self {
            Self::Few => maker.few(),
            Self::OneKey | Self::FullScales => maker.one_key(),
            Self::Balanced | Self::Aligned if shape.rows == 1 => maker.one_key(),
            Self::Balanced => maker.balanced(false),
            Self::Aligned => maker.balanced(true),
            Self::Lead => maker.lead(),
            Self::Even | Self::Stretches | Self::Tiles | Self::Unhidden => maker.even(self),
            Self::Ordinary => maker.ordinary(),
        }
        if draw.case.inputs.contains_key(&SINKS) {
            draw.case.set(SINKS, maker.sinks());
        }
        let Maker { keys, values, mut q, mut mask, .. } = maker;
        mask.truncate(draw.case.inputs[&MASK].len());
        activations::fit(contract.activations, &mut q, false);
        let case = &mut draw.case;
        case.get_mut::<u8>(V)[..values.blocks.len()].copy_from_slice(&values.blocks);
        case.set(Q, q);
        case.set(MASK, mask);
        case.blocks = keys.blocks;
        case.exactness = if has_full_scales { Exactness::Ordinary } else { Exactness::Exact };
    }
}

impl Cache {
    /// A row, counted over all heads and sequences.
    fn row(&mut self, row: usize) -> &mut [u8] {
        &mut self.blocks[row * self.row_bytes..][..self.row_bytes]
    }
}

impl Maker<'_> {
    /// Every query, counted over all sequences.
    fn queries(&self) -> std::ops::Range<usize> {
        0..self.shape.own[0] * self.shape.ne3
    }

    /// A number for a query that goes on from one case of a series to the next.
    fn turn(&self, query: usize) -> usize {
        self.index * self.queries().len() + query
    }

    fn edge(&self, turn: usize) -> usize {
        self.edges[turn % self.edges.len()]
    }

    /// The row of K and V that a head of a query has for a key.
    fn row(&self, query: usize, head: usize, key: usize) -> usize {
        let Shape { rows, ne2, own: [queries, group, _], .. } = self.shape;
        (query / queries * ne2 + head / group) * rows + key
    }

    fn q_row(&mut self, query: usize, head: usize) -> &mut [f32] {
        let queries = self.shape.own[0];
        let row = (query / queries * heads(&self.shape) + head) * queries + query % queries;
        &mut self.q[row * self.cols..][..self.cols]
    }

    fn unmask(&mut self, query: usize, key: usize, bias: f32) {
        self.mask[query * self.shape.rows + key] = Width::F16.nearest(bias);
    }

    /// From `low` up to `high`, with every bit in use.
    fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.rng.below(1 << 24) as f32 / (1 << 24) as f32
    }

    /// The element of a query under which an element of K of this size adds `score` to a score.
    fn worth(&self, score: f32, size: f64) -> f32 {
        score / (scale(self.contract, &self.shape) * size as f32)
    }

    /// Gives each head of each query three elements, which together visit every position. They have one
    /// magnitude, so 8 bits hold them.
    fn three_elements(&mut self) {
        let (heads, cols) = (heads(&self.shape), self.cols);
        let most = reference(self.contract).largest_score().min(48.0) / 6.0;
        for (query, head) in
            self.queries().flat_map(|query| (0..heads).map(move |head| (query, head)))
        {
            let score = self.between(most / 2.0, most);
            let (size, first) =
                (self.worth(score, LARGEST_KEY), 3 * (self.turn(query) * heads + head));
            for step in first..first + 3 {
                let sign = [1.0, -1.0][self.rng.below(2)];
                self.q_row(query, head)[cols - 1 - step * POSITION_STEP % cols] = sign * size;
            }
        }
    }

    /// Some lie ahead of most scores, and some behind.
    fn sinks(&mut self) -> Vec<f32> {
        (0..heads(&self.shape)).map(|_| self.between(-3.0, 5.0)).collect()
    }

    fn few(&mut self) {
        self.three_elements();
        for query in self.queries() {
            let (edge, other) = (self.edge(self.turn(query)), self.rng.below(self.edges.len()));
            let keys = [
                edge,
                self.edge(other),
                self.rng.below(self.shape.rows),
                self.rng.below(self.shape.rows),
            ];
            // Each slope of ALiBi shows under a mask of about its inverse.
            let reach =
                if bias_and_cap(self.contract)[0].is_some() { 2 << self.rng.below(8) } else { 1 };
            for key in keys {
                let bias = self.between(-1.0, 1.0) * reach as f32;
                self.unmask(query, key, bias);
            }
        }
    }

    fn one_key(&mut self) {
        self.three_elements();
        let Shape { ne2, own: [queries, group, _], .. } = self.shape;
        let (distinct, size) = (queries.min(self.edges.len()), self.values.scheme.block_bytes);
        let mut number =
            self.index * distinct * self.shape.batches() * (self.values.row_bytes / size);
        for query in self.queries() {
            let key = self.edge(self.turn(query));
            self.unmask(query, key, 0.0);
            for head in (0..ne2).filter(|_| query % queries < distinct) {
                let row = self.row(query, head * group, key);
                let Cache { maker, blocks, row_bytes, .. } = &mut self.values;
                for block in blocks[row * *row_bytes..][..*row_bytes].chunks_mut(size) {
                    maker.count(number, block);
                    number += 1;
                }
            }
        }
    }

    fn balanced(&mut self, is_dense: bool) {
        let (Shape { rows, ne2, own: [queries, group, _], .. }, scheme) =
            (self.shape, self.keys.scheme);
        let (heads, reference, zero) =
            (ne2 * group, reference(self.contract), self.rng.below(rows));
        let (rounds, size) = (scheme.block_len.div_ceil(heads), scheme.block_bytes);
        for row in (0..self.shape.batches()).map(|batch| batch * rows + zero) {
            let Cache { maker, blocks, row_bytes, .. } = &mut self.keys;
            maker.clear(&mut blocks[row * *row_bytes..][..*row_bytes]);
        }
        // Each query has a key of its own, as long as there are enough.
        let (start, distinct) = (self.rng.below(rows), queries.min(rows - 1));
        let mut decoded = vec![0.0; self.cols];
        for query in self.queries() {
            let key = (zero + 1 + (start + query % queries) % (rows - 1)) % rows;
            let turn = (self.index * self.shape.ne3 + query / queries) * distinct + query % queries;
            // All heads share the mask, so all get the same code under the same scales.
            let (scales, mut bias) = (self.rng.below(1 << 32) as u32, 0.0);
            // Scores of over a thousand leave the bound small only in f32.
            let has_room = !self.contract.f16_precision
                && self.contract.activation_type() == Some(Output::F32);
            let outlier = if has_room && turn % 7 == 3 { 16.0 } else { 1.0 };
            for head in 0..heads {
                let position = (turn % rounds * heads + head) % scheme.block_len;
                let (block, row) =
                    (self.rng.below(self.shape.row_blocks), self.row(query, head, key));
                let Cache { maker, blocks, row_bytes, .. } = &mut self.keys;
                let own = &mut blocks[row * *row_bytes..][..*row_bytes];
                if query % queries < distinct && !is_dense {
                    maker.set_scales(scales, 0, &mut own[block * size..][..size]);
                    maker.set_code(
                        position,
                        (turn / rounds) as u32,
                        &mut own[block * size..][..size],
                    );
                }
                fast::decode(scheme, self.keys.row(row), &mut decoded);
                let sizes = self.keys.row(row).chunks(size).map(|block| reference.key_size(block));
                let (sizes, at) = (Vec::from_iter(sizes), block * scheme.block_len + position);
                if is_dense {
                    // So many terms round so often that their sum must be small.
                    let terms = sizes.iter().sum::<f64>() * scheme.block_len as f64;
                    let most = reference.largest_score() * 8.0 / self.cols as f32;
                    let element =
                        self.worth(if self.contract.f16_precision { most } else { 8.0 }, terms);
                    self.q_row(query, head)
                        .iter_mut()
                        .zip(&decoded)
                        .for_each(|(q, key)| *q = element.copysign(*key));
                } else {
                    // Other keys can be larger, and their scores must stay finite too.
                    let score = reference.largest_score() * self.between(0.99, 1.0) * outlier;
                    self.q_row(query, head)[at] =
                        self.worth(score, sizes[block].max(LARGEST_KEY / 128.0));
                }
                if head == 0 {
                    let scale = scale(self.contract, &self.shape);
                    bias = -scale
                        * self
                            .q_row(query, head)
                            .iter()
                            .zip(&decoded)
                            .map(|(q, key)| q * key)
                            .sum::<f32>();
                }
            }
            self.unmask(query, zero, 0.0);
            self.unmask(query, key, bias);
        }
    }

    fn lead(&mut self) {
        /// The rows of V behind so many keys add up to a finite f16, as they may before the leader is met.
        const BEHIND: usize = 48;
        self.three_elements();
        for query in self.queries() {
            // A kernel that does not subtract the largest score overflows on one, and underflows on the other.
            let level = [100.0, -120.0, 0.0][self.turn(query) % 3];
            for _ in 0..BEHIND {
                let key = self.rng.below(self.shape.rows);
                self.unmask(query, key, level - FAR_BEHIND[self.turn(query) / 3 % 2]);
            }
            self.unmask(query, self.edge(self.turn(query)), level);
        }
    }

    fn even(&mut self, kind: Inputs) {
        let has_stretches = kind != Inputs::Even;
        let (rows, scheme) = (self.shape.rows, self.values.scheme);
        let Cache { maker, blocks, row_bytes, .. } = &mut self.values;
        let (kept, size) = (blocks.clone(), scheme.block_bytes);
        maker.clear(blocks);
        let columns = self.shape.batches() * *row_bytes / size;
        for column in 0..columns {
            let (batch, block) = (column / (*row_bytes / size), column % (*row_bytes / size));
            for term in 0..SPARSE_TERMS {
                let turn = (self.index * SPARSE_TERMS + term) * columns + column;
                // Once every edge has a term, the others fall anywhere.
                let key = self.edges.get(turn).copied().unwrap_or_else(|| self.rng.below(rows));
                let at = (batch * rows + key) * *row_bytes + block * size;
                blocks[at..at + size].copy_from_slice(&kept[at..at + size]);
            }
        }
        for mask in self.mask.chunks_mut(rows) {
            let stretches = if has_stretches { 5 } else { 1 };
            let mut ends: Vec<_> =
                (1..stretches).map(|_| self.rng.below(rows)).chain([0, rows]).collect();
            ends.sort_unstable();
            let first = self.rng.below(4);
            for (turn, [start, end]) in (first..).zip(ends.array_windows()) {
                let bias = [0.0, f32::NEG_INFINITY, -1.0, 1.5][turn % 4];
                mask[*start..*end].fill(if has_stretches { bias } else { 0.0 });
            }
            mask[self.rng.below(rows)] = 0.0;
        }
        match kind {
            Inputs::Tiles => {
                for mask in self.mask.chunks_mut(rows * self.shape.own[0]) {
                    (1..self.shape.own[0]).for_each(|query| mask.copy_within(..rows, query * rows));
                }
            }
            // The bound grows with each further value.
            Inputs::Unhidden => self.mask.fill_with(|| [-2.0, -0.5, 1.0][self.rng.below(3)]),
            _ => {}
        }
    }

    fn ordinary(&mut self) {
        let (Shape { rows, own: [queries, ..], .. }, heads) = (self.shape, heads(&self.shape));
        // In f16 the bound grows so fast with the terms of a sum that only few can be judged.
        let (elements, window) =
            if self.contract.f16_precision { (6, 6) } else { (self.cols, rows) };
        let size = self.worth(8.0 / (elements as f32).sqrt(), LARGEST_KEY);
        for query in self.queries() {
            for (head, term) in
                (0..heads).flat_map(|head| (0..elements).map(move |term| (head, term)))
            {
                let at = if elements == self.cols { term } else { self.rng.below(self.cols) };
                self.q_row(query, head)[at] =
                    size * (self.between(-1.0, 1.0) + self.between(-1.0, 1.0));
            }
            let last = rows.saturating_sub(queries - query % queries);
            (last.saturating_sub(window - 1)..=last).for_each(|key| self.unmask(query, key, 0.0));
        }
    }
}
