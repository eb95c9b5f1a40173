//! Which shapes a kernel takes: what its manifest lets vary, and in which steps.

use std::collections::{BTreeMap, BTreeSet};

use super::shape::Shape;
use crate::backend::{Backend, Interface};
use crate::formula::Var;
use crate::input_error::InputError;
use crate::job::{Call, Item, Job, Op, Reorder, Setting, Tensor};

/// Far above what a buffer holds, and far below where the sizes of a shape could overflow.
const MAX_MULTIPLES: u64 = 1 << 40;

/// Which parts of a shape a kernel is told of, and what they must be multiples of.
#[derive(Clone, Debug)]
pub(crate) struct Freedom {
    pub mentioned: BTreeSet<Var>,
    multiples: BTreeMap<Var, usize>,
    block_len: usize,
    gathers: bool,
    broadcasts: bool,
    permutes: bool,
}

impl Freedom {
    /// Reads it from the formulas in use and from `multiple`.
    pub fn of(
        job: &Job,
        call: &Call,
        interface: &Interface,
        keys: &[Option<String>],
    ) -> Result<Self, InputError> {
        let set = keys.iter().flatten().filter_map(|key| match &call.set[key].value {
            Setting::Formula(formula) => Some(formula),
            Setting::Float(_) => None,
        });
        let formulas = call.grid.value.formulas().iter().chain(set);
        let mentioned = formulas.flat_map(|formula| formula.variables()).collect();
        let mut freedom = Self::new(mentioned, job.scheme.block_len, job.op == Op::GetRows);
        (freedom.broadcasts, freedom.permutes) = (call.broadcast, call.permuted);
        for (name, &of) in &call.multiple {
            let unknown = || {
                InputError::new(
                    format!("`{name}` in `multiple` is no variable"),
                    job.place.as_ref(),
                )
            };
            freedom.require(Var::named(name).ok_or_else(unknown)?, of as usize);
        }
        for (buffer, items) in call.bind.value.iter().enumerate() {
            let binding = interface.bindings.iter().find(|binding| binding.index == buffer);
            let queried =
                binding.filter(|binding| binding.length_queried && job.backend() != Backend::Exec);
            let word = queried.map_or(1, |binding| lcm(binding.element_bytes.max(1) as usize, 4));
            for (position, item) in items.iter().enumerate() {
                if let Item::Tensor(tensor) = *item
                    && position > 0
                    && !freedom.mentions(Var::Offset(tensor))
                {
                    let name = tensor.name();
                    let message = format!(
                        "`{name}` is not first in its buffer, and the kernel is not told where it starts"
                    );
                    let help = format!("pass `{name}.offset` in `set`");
                    return Err(InputError::new(message, call.bind.place.as_ref()).help(help));
                }
                freedom.make_room(job, call, item, word);
            }
        }
        if freedom.coarseness() > MAX_MULTIPLES {
            let message = "the values of `multiple` together ask for a shape that no buffer holds";
            let limit = format!("their product may be at most 2^{}", MAX_MULTIPLES.ilog2());
            return Err(InputError::new(message, job.place.as_ref()).help(limit));
        }
        Ok(freedom)
    }

    /// How many times larger, at most, the multiples make a tensor.
    fn coarseness(&self) -> u64 {
        let (mut extents, mut step) = (1_u64, 1);
        for (var, &of) in &self.multiples {
            match var {
                Var::Offset(_) | Var::Stride(..) => step = step.max(of as u64),
                _ => extents = extents.saturating_mul(of as u64),
            }
        }
        extents.saturating_mul(step)
    }

    /// Adds what an item implies without the manifest saying so. Its buffer is measured in `word`s.
    fn make_room(&mut self, job: &Job, call: &Call, item: &Item, word: usize) {
        let Some(tensor @ (Tensor::Src | Tensor::Dst)) = item.tensor() else { return };
        let whole = call.item_bytes(job.op, tensor);
        let (bytes, steps) = match item {
            Item::Plane { field, steps, .. } => (job.scheme.fields[*field].size, &steps[..]),
            _ => (whole, &[][..]),
        };
        let (along, elements) = match (tensor, job.op) {
            (Tensor::Src, _) | (_, Op::Repack) => (Var::Cols, self.block_len),
            (_, Op::MatVec) => (Var::Rows, 1),
            _ => (Var::Cols, 1),
        };
        let filling = |bytes: usize, unit: usize| lcm(bytes, unit) / bytes * elements;
        // Rounding the buffer up must not make it seem to hold one item more.
        if bytes < word {
            self.require(along, filling(bytes, word));
        }
        let mut is_dense = matches!(item, Item::Scales { .. } | Item::Mins { .. });
        for step in steps {
            if let Reorder::Transpose { unit, tile } = *step {
                self.require(Var::Rows, tile.unwrap_or(1));
                self.require(along, filling(bytes, unit));
                self.mentioned.insert(Var::Rows);
                is_dense = true;
            }
        }
        if is_dense {
            self.mentioned.retain(|var| !matches!(var, Var::Stride(of, _) if *of == tensor));
        }
        let row = Var::Stride(tensor, 1);
        if !self.mentions(row) {
            self.require(along, filling(whole, self.multiple(row)));
        }
    }

    fn new(mentioned: BTreeSet<Var>, block_len: usize, gathers: bool) -> Self {
        Self {
            mentioned,
            multiples: BTreeMap::new(),
            block_len,
            gathers,
            broadcasts: true,
            permutes: true,
        }
    }

    pub fn mentions(&self, var: Var) -> bool {
        self.mentioned.contains(&var)
    }

    /// Whether the kernel sees only a count of blocks, and no rows.
    pub fn is_flat(&self) -> bool {
        let shows_rows = |var: &Var| matches!(var, Var::Rows | Var::Cols | Var::Stride(_, 1..));
        !self.gathers && !self.mentioned.iter().any(shows_rows)
    }

    pub fn multiple(&self, var: Var) -> usize {
        self.multiples.get(&var).copied().unwrap_or(1)
    }

    /// From now on `var` is a multiple of `of`, as well as of whatever it was before.
    fn require(&mut self, var: Var, of: usize) {
        self.multiples.insert(var, lcm(self.multiple(var), of));
    }

    /// The nearest shape that the kernel accepts, with no fewer blocks in a row and no fewer rows.
    pub fn legal(&self, wanted: Shape) -> Shape {
        let round = |var, value: usize| value.max(1).next_multiple_of(self.multiple(var));
        let optional = |var, value| if self.mentions(var) { round(var, value) } else { 1 };
        let in_blocks = |var| lcm(self.multiple(var), self.block_len) / self.block_len;

        let mut shape = wanted;
        shape.row_blocks = wanted.row_blocks.max(1).next_multiple_of(in_blocks(Var::Cols));
        shape.ne2 = optional(Var::Ne2, wanted.ne2);
        shape.ne3 = optional(Var::Ne3, wanted.ne3);
        let across = shape.row_blocks * shape.batches();
        let total = lcm(self.multiple(Var::Blocks), in_blocks(Var::Elements));
        let rows = lcm(self.multiple(Var::Rows), lcm(total, across) / across);
        shape.rows = wanted.rows.max(1).next_multiple_of(rows);
        shape.ids = if self.gathers && !self.broadcasts {
            [round(Var::IdsNe(0), wanted.ids[0]), shape.ne2, shape.ne3]
        } else if self.gathers {
            [
                round(Var::IdsNe(0), wanted.ids[0]),
                optional(Var::IdsNe(1), wanted.ids[1]).min(shape.ne2),
                optional(Var::IdsNe(2), wanted.ids[2]).min(shape.ne3),
            ]
        } else {
            [1; 3]
        };
        for tensor in Tensor::ALL {
            let has_ne3 = shape.ne3 > 1;
            let slack = shape.slack_mut(tensor);
            // A stride that the kernel is not told follows from the one below, so that must be in order.
            let last = if has_ne3 { 3 } else { slack.swap + 1 };
            let is_told = (slack.swap..=last).all(|d| self.mentions(Var::Stride(tensor, d)));
            if !(self.permutes
                && is_told
                && slack.swap <= 2
                && matches!(tensor, Tensor::Src | Tensor::X))
            {
                slack.swap = 0;
            }
            if !self.mentions(Var::Offset(tensor)) {
                slack.offset = 0;
            }
            for (dimension, gap) in slack.gaps.iter_mut().enumerate() {
                if !self.mentions(Var::Stride(tensor, dimension)) {
                    *gap = 0;
                }
            }
        }
        shape
    }
}

/// The least common multiple of two positive numbers.
pub(crate) fn lcm(a: usize, b: usize) -> usize {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::shape::Slack;

    fn loose() -> Shape {
        let slack = [Slack { offset: 3, gaps: [1, 2, 3, 4], swap: 1 }; 4];
        Shape { row_blocks: 3, rows: 5, ne2: 2, ne3: 3, ids: [7, 2, 3], slack }
    }

    #[test]
    fn what_no_formula_mentions_stays_tight() {
        let mentioned = [Var::Ne2, Var::Stride(Tensor::Src, 1)].into();
        let shape = Freedom::new(mentioned, 32, false).legal(loose());
        assert_eq!(shape.to_string(), "5 rows of 3 blocks, 2 x 1 batches, src.nb1 wider by 2");
    }

    #[test]
    fn shapes_are_rounded_up_to_every_multiple() {
        let mut freedom = Freedom::new(BTreeSet::new(), 32, false);
        freedom.require(Var::Cols, 128);
        freedom.require(Var::Rows, 3);
        freedom.require(Var::Blocks, 16);
        assert_eq!(freedom.legal(loose()).to_string(), "12 rows of 4 blocks");
    }

    #[test]
    fn ids_never_have_more_batches_than_the_source() {
        let mentioned = [Var::Ne2, Var::IdsNe(1), Var::IdsNe(2)].into();
        assert_eq!(Freedom::new(mentioned, 32, true).legal(loose()).ids, [7, 2, 1]);
    }
}
