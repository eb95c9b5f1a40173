//! Which shapes a subject takes: what may vary, and in which steps.

use std::collections::{BTreeMap, BTreeSet};

use num_integer::{gcd, lcm};
use qconform_reports::internal::terminal::plural;

use super::{Operand, OperandSpec, OwnExtents, Shape, Slack, Var};

/// Which parts of a shape a subject is told of, and what they must be multiples of.
#[derive(Clone, Debug)]
pub(crate) struct ShapeConstraints {
    /// Whatever is not here stays at one, zero or tight.
    pub mentioned: BTreeSet<Var>,
    pub multiples: BTreeMap<Var, usize>,
    pub own_extents: Option<&'static OwnExtents>,
    /// The most that the first of those may be. Shapes are cut down to it, and not left out.
    pub max_own: usize,
    /// Whether one operand may have fewer batches than another, and serve several of them.
    pub broadcasts: bool,
    /// The operands that may be permuted views.
    pub permutable: Vec<Operand>,
    operands: Vec<Operand>,
    block_len: usize,
}

impl ShapeConstraints {
    /// For a subject that is told only how many blocks there are.
    pub fn new(
        operands: &[OperandSpec],
        own_extents: Option<&'static OwnExtents>,
        block_len: usize,
    ) -> Self {
        let has_numbers =
            |spec: &&OperandSpec| spec.operand != super::DST && !spec.holds.is_index();
        Self {
            mentioned: BTreeSet::new(),
            multiples: BTreeMap::new(),
            own_extents,
            max_own: usize::MAX,
            broadcasts: true,
            permutable: operands.iter().filter(has_numbers).map(|spec| spec.operand).collect(),
            operands: operands.iter().map(|spec| spec.operand).collect(),
            block_len,
        }
    }

    /// The operation's operands, in the order of their slots. Variants of a manifest can share
    /// their formulas, so those of another operation that are mentioned count too.
    pub fn operands(&self) -> BTreeSet<Operand> {
        let mentioned = self.mentioned.iter().filter_map(|var| var.operand());
        mentioned.chain(self.operands.iter().copied()).collect()
    }

    /// Counts an optional operand among the operation's own.
    pub fn add_operand(&mut self, operand: Operand) {
        self.operands.push(operand);
    }

    pub fn mentions(&self, var: Var) -> bool {
        self.mentioned.contains(&var)
    }

    /// Whether the subject sees only a count of blocks, and no rows.
    pub fn is_flat(&self) -> bool {
        let shows_rows = |var: &Var| matches!(var, Var::Rows | Var::Cols | Var::Stride(_, 1..));
        self.own_extents.is_none() && !self.mentioned.iter().any(shows_rows)
    }

    pub fn multiple(&self, var: Var) -> usize {
        self.multiples.get(&var).copied().unwrap_or(1)
    }

    /// From now on `var` is a multiple of `of`, as well as of whatever it was before.
    pub fn require(&mut self, var: Var, of: usize) {
        self.multiples.insert(var, lcm(self.multiple(var), of));
    }

    /// The nearest shape that the subject accepts, with no fewer blocks in a row and no fewer rows.
    pub fn legal(&self, wanted: Shape) -> Shape {
        let round = |var, value: usize| value.max(1).next_multiple_of(self.multiple(var));
        let optional = |var, value| if self.mentions(var) { round(var, value) } else { 1 };
        let in_blocks = |var| lcm(self.multiple(var), self.block_len) / self.block_len;
        let mut shape = Shape { slack: Default::default(), ..wanted };
        shape.row_blocks = wanted.row_blocks.max(1).next_multiple_of(in_blocks(Var::Cols));
        shape.ne2 = optional(Var::Ne2, wanted.ne2);
        shape.ne3 = optional(Var::Ne3, wanted.ne3);
        let total = lcm(self.multiple(Var::Blocks), in_blocks(Var::Elements));
        let rows =
            lcm(self.multiple(Var::Rows), total / gcd(total, shape.row_blocks * shape.batches()));
        shape.rows = wanted.rows.max(1).next_multiple_of(rows);
        shape.own = [1; 3];
        if let Some(OwnExtents { variables: [first, second, third], fit, .. }) = self.own_extents {
            shape.own = [
                round(
                    *first,
                    wanted.own[0].min(self.max_own / self.multiple(*first) * self.multiple(*first)),
                ),
                optional(*second, wanted.own[1]),
                optional(*third, wanted.own[2]),
            ];
            fit(&mut shape, self.broadcasts);
            shape.rows = shape.rows.next_multiple_of(rows);
        }
        for var in &self.mentioned {
            match *var {
                Var::Offset(of) => shape.slack_mut(of).offset = wanted.slack(of).offset,
                Var::Stride(of, d) => shape.slack_mut(of).gaps[d] = wanted.slack(of).gaps[d],
                _ => {}
            }
        }
        for &operand in &self.permutable {
            // A subject works out a stride that it is not told from the one below it, and that is
            // wrong for a permuted view.
            let swap = wanted.slack(operand).swap;
            let last = if shape.ne3 > 1 { 3 } else { swap + 1 };
            if swap <= 2 && (swap..=last).all(|d| self.mentions(Var::Stride(operand, d))) {
                shape.slack_mut(operand).swap = swap;
            }
        }
        shape
    }

    /// The nearest tight matrix that the subject accepts.
    pub fn matrix(&self, row_blocks: usize, rows: usize) -> Shape {
        self.legal(Shape::matrix(row_blocks, rows))
    }

    /// What a row of the job's blocks is called.
    pub fn row_noun(&self) -> &'static str {
        self.own_extents.map_or("row", |own| own.row)
    }

    /// A shape in words. Cases are named by them, and names go into stored digests, so the words
    /// for a shape never change.
    pub fn words(&self, shape: &Shape) -> String {
        let Shape { row_blocks, rows, ne2, ne3, own, .. } = *shape;
        let mut words = format!(
            "{rows} {} of {row_blocks} {}",
            plural(rows, self.row_noun()),
            plural(row_blocks, "block")
        );
        if shape.batches() > 1 {
            words += &format!(", {ne2} x {ne3} batches");
        }
        if let Some(extents) = self.own_extents.filter(|_| own != [1; 3]) {
            words += &format!(", {}", (extents.words)(own));
        }
        for operand in self.operands() {
            let Slack { offset, gaps, swap } = shape.slack(operand);
            if offset > 0 {
                words += &format!(", {operand} offset by {offset}");
            }
            if swap > 0 {
                words += &format!(", {operand} with dimensions {swap} and {} swapped", swap + 1);
            }
            for (dimension, gap) in gaps.iter().enumerate().filter(|(_, gap)| **gap > 0) {
                words += &format!(", {operand}.nb{dimension} wider by {gap}");
            }
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::case::{SLOTS, SRC};

    fn loose() -> Shape {
        let slack = [Slack { offset: 3, gaps: [1, 2, 3, 4], swap: 1 }; SLOTS];
        Shape { row_blocks: 3, rows: 5, ne2: 2, ne3: 3, own: [7, 2, 3], slack }
    }

    fn mentioning<const N: usize>(mentioned: [Var; N]) -> ShapeConstraints {
        ShapeConstraints {
            mentioned: mentioned.into(),
            ..ShapeConstraints::new(&[OperandSpec::SRC], None, 32)
        }
    }

    #[test]
    fn what_no_formula_mentions_stays_tight() {
        let constraints = mentioning([Var::Ne2, Var::Stride(SRC, 1)]);
        let words = constraints.words(&constraints.legal(loose()));
        assert_eq!(words, "5 rows of 3 blocks, 2 x 1 batches, src.nb1 wider by 2");
    }

    #[test]
    fn shapes_are_rounded_up_to_every_multiple() {
        let mut constraints = mentioning([]);
        constraints.require(Var::Cols, 128);
        constraints.require(Var::Rows, 3);
        constraints.require(Var::Blocks, 16);
        assert_eq!(constraints.words(&constraints.legal(loose())), "12 rows of 4 blocks");
    }
}
