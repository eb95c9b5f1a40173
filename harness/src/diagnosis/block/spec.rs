//! What a kernel must make of one block, put in the same terms for every operation: a row of
//! outputs, each of which depends on a few stored values.

use qconform_reference::judge::{self, Part};
use qconform_reference::{Deviation, Finding, Output, Role, Scheme, Value};
use qconform_vectors::make_f16_exact;

use crate::diagnosis::models::{TINY, gives};
use crate::diagnosis::text;
use crate::op::Allowance;

/// What a block's outputs are.
pub(in crate::diagnosis) enum Outputs {
    Elements,
    /// Elements seen through a one-hot mat-vec, which takes a launch for each position.
    Products,
    /// Each names an element of its group.
    Groups(Vec<(Part, usize)>),
    /// The block's own bytes, and whether the repack carries each.
    Bytes(Vec<bool>),
}

/// How one output was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::diagnosis) enum Mark {
    Right,
    Wrong,
    /// Undefined, or not looked at.
    Unjudged,
}

/// The reference for one job.
pub(in crate::diagnosis) struct Spec {
    pub scheme: &'static Scheme,
    pub outputs: Outputs,
    pub output: Output,
    /// The scheme's stored values; in a repack, its bytes.
    pub values: Vec<Value>,
    /// For each output, its places in `values`.
    pub depends: Vec<Vec<usize>>,
    /// Only blocks that are exact in f16 are judged.
    pub f16_precision: bool,
    allowance: Allowance,
}

impl Spec {
    pub fn new(
        scheme: &'static Scheme,
        outputs: Outputs,
        output: Output,
        mut allowance: Allowance,
        f16_precision: bool,
    ) -> Self {
        let mut values = scheme.values().to_vec();
        let depends = match &outputs {
            Outputs::Elements | Outputs::Products => {
                (0..scheme.block_len).map(|i| scheme.depends(i).to_vec()).collect()
            }
            Outputs::Groups(groups) => {
                groups.iter().map(|&(part, i)| feeding(scheme, part, i)).collect()
            }
            Outputs::Bytes(_) => {
                values = (0..scheme.block_bytes).map(|at| byte(scheme, at)).collect();
                (0..scheme.block_bytes).map(|at| vec![at]).collect()
            }
        };
        if matches!(outputs, Outputs::Products) {
            allowance.always = allowance.always.with(Deviation::ZeroSign);
        }
        let f16_precision = f16_precision && !matches!(outputs, Outputs::Bytes(_));
        Self { scheme, outputs, output, values, depends, f16_precision, allowance }
    }

    /// How many outputs a block has.
    pub fn len(&self) -> usize {
        self.depends.len()
    }

    pub fn yields_bytes(&self) -> bool {
        matches!(self.outputs, Outputs::Bytes(_))
    }

    /// The outputs that value `v` feeds.
    pub fn fed_by(&self, v: usize) -> Vec<usize> {
        (0..self.len()).filter(|&i| self.depends[i].contains(&v)).collect()
    }

    /// The member of a family that output `i` depends on.
    pub fn member(&self, family: &str, i: usize) -> Option<usize> {
        self.depends[i].iter().copied().find(|&v| self.values[v].family == family)
    }

    /// The places in `values` of a family's members.
    pub fn family<'a>(&'a self, family: &'a str) -> impl Iterator<Item = usize> + 'a {
        (0..self.values.len()).filter(move |&v| self.values[v].family == family)
    }

    /// The bits of output `i`.
    pub fn expected(&self, block: &[u8], i: usize) -> u32 {
        match &self.outputs {
            Outputs::Elements | Outputs::Products => {
                judge::expected(self.scheme, block, i, self.output)
            }
            Outputs::Groups(groups) => {
                judge::group(self.scheme, block, groups[i].1, groups[i].0, self.output, 0).0
            }
            Outputs::Bytes(_) => block[i].into(),
        }
    }

    /// Output `i` as a number, before it is narrowed.
    pub fn exact(&self, block: &[u8], i: usize) -> f64 {
        match self.outputs {
            Outputs::Elements | Outputs::Products if self.output != Output::I32 => {
                self.scheme.element(block, i).into()
            }
            _ => self.number(self.expected(block, i)),
        }
    }

    /// The number that an output's bits stand for.
    pub fn number(&self, bits: u32) -> f64 {
        if self.yields_bytes() { bits.into() } else { self.output.to_f64(bits) }
    }

    /// How the reference judges `actual`.
    pub fn finding(&self, block: &[u8], i: usize, actual: u32) -> Finding {
        let (scheme, output) = (self.scheme, self.output);
        match &self.outputs {
            Outputs::Elements | Outputs::Products => {
                match judge::element_within(scheme, block, i, output, actual, self.allowance.always)
                {
                    Finding::Wrong => judge::element(scheme, block, i, output, actual),
                    excused => excused,
                }
            }
            Outputs::Groups(groups) => {
                judge::group(scheme, block, groups[i].1, groups[i].0, output, actual).1
            }
            Outputs::Bytes(carried) if !carried[i] => Finding::Unjudged,
            Outputs::Bytes(_) if actual == u32::from(block[i]) => Finding::Exact,
            Outputs::Bytes(_) => Finding::Wrong,
        }
    }

    /// Whether `actual` passes.
    pub fn mark(&self, block: &[u8], i: usize, actual: u32) -> Mark {
        match self.finding(block, i, actual) {
            Finding::Exact => Mark::Right,
            Finding::Unjudged => Mark::Unjudged,
            Finding::Deviates(set)
                if self.allowance.allows(set, self.expected(block, i), actual) =>
            {
                Mark::Right
            }
            Finding::Deviates(_) | Finding::Wrong => Mark::Wrong,
        }
    }

    /// Whether the kernel is meant to take this block.
    pub fn takes(&self, block: &[u8]) -> bool {
        if !self.f16_precision {
            return true;
        }
        let mut exact = block.to_vec();
        make_f16_exact(self.scheme, &mut exact);
        exact == block
    }

    /// Whether a number is what came out, give or take its rounding. This finds guesses, and proves none.
    pub fn agrees(&self, predicted: f64, actual: u32) -> bool {
        let unit = if self.f16_precision { 1.0 / 512.0 } else { 5e-7 };
        gives(
            (!self.yields_bytes()).then_some(self.output),
            predicted,
            unit * predicted.abs() + TINY,
            actual,
        )
    }

    /// Copies of `block` that each leave one term of the formula standing, with the scale that
    /// was set to zero for it.
    pub fn terms(&self, block: &[u8]) -> Vec<(Option<usize>, Vec<u8>)> {
        if self.scheme.window().is_none()
            || !matches!(self.outputs, Outputs::Elements | Outputs::Products)
        {
            return vec![(None, block.to_vec())];
        }
        let without = |scale: usize| {
            let mut block = block.to_vec();
            self.values[scale].set(&mut block, 0);
            (Some(scale), block)
        };
        vec![without(0), without(1)]
    }

    /// Whether no zero factor could hide a fault in output `i`.
    pub fn has_no_zero_factor(&self, block: &[u8], i: usize) -> bool {
        self.yields_bytes()
            || self.terms(block).iter().all(|(_, term)| self.exact(term, i).abs() > TINY)
    }

    /// Stores a value. The other scale of an affine pair follows it, so that their sum stays exact.
    pub fn put(&self, block: &mut [u8], v: usize, raw: u32) {
        self.values[v].set(block, raw);
        let Some(window) = self.scheme.window().filter(|_| v < 2 && !self.yields_bytes()) else {
            return;
        };
        let exponent = |v: usize| (self.values[v].get(block) as i32 >> 10 & 31).max(1);
        let gap = exponent(1) - exponent(0);
        let excess = gap - gap.clamp(*window.start(), *window.end());
        if excess != 0 && raw & 0x7fff != 0 {
            let moved = exponent(1 - v) + if v == 0 { -excess } else { excess };
            let other = &self.values[1 - v];
            other.set(block, other.get(block) & !0x7c00 | (moved.clamp(1, 30) as u32) << 10);
        }
    }

    /// What one output is called.
    pub fn noun(&self) -> &'static str {
        match self.outputs {
            Outputs::Elements | Outputs::Products => "element",
            Outputs::Groups(_) => "result",
            Outputs::Bytes(_) => "byte",
        }
    }

    /// Names rising outputs of a block.
    pub fn name(&self, outputs: &[usize]) -> String {
        match &self.outputs {
            Outputs::Elements | Outputs::Products => text::numbered("element", outputs, self.len()),
            Outputs::Groups(groups) => {
                let parts = outputs.chunk_by(|&a, &b| groups[a].0 == groups[b].0).map(|run| {
                    let part = groups[run[0]].0;
                    let first = groups.iter().take_while(|group| group.0 != part).count();
                    let run: Vec<_> = run.iter().map(|i| i - first).collect();
                    format!(
                        "{}[{}]",
                        if part == Part::Scale { "scales" } else { "mins" },
                        text::ranges(&run)
                    )
                });
                parts.collect::<Vec<_>>().join(" and ")
            }
            Outputs::Bytes(_) => self.name_values(outputs),
        }
    }

    /// The same, where it must be clear that they are positions in a block.
    pub fn name_in_block(&self, outputs: &[usize]) -> String {
        let is_folded = matches!(self.outputs, Outputs::Elements | Outputs::Products)
            && text::is_folded(outputs, self.len());
        format!("{}{}", self.name(outputs), if is_folded { "" } else { " of a block" })
    }

    /// Names rising places in `values`: `d, sub_scale[8..=15]`.
    pub fn name_values(&self, values: &[usize]) -> String {
        let families = values.chunk_by(|&a, &b| self.values[a].family == self.values[b].family);
        let named = families.map(|run| {
            let family = self.values[run[0]].family;
            let indices: Vec<_> = run.iter().filter_map(|&v| self.values[v].index).collect();
            match indices.is_empty() {
                true => family.to_owned(),
                false => {
                    format!("{family}[{}]", text::pattern(&indices, self.family(family).count()))
                }
            }
        });
        named.collect::<Vec<_>>().join(", ")
    }
}

/// The bits of a block that hold a value, least significant first.
pub(super) fn bits_of(value: &Value) -> Vec<usize> {
    value.bits.iter().cloned().flatten().collect()
}

/// The values that make one part of element `i`'s group.
fn feeding(scheme: &'static Scheme, part: Part, i: usize) -> Vec<usize> {
    // Bytes of 0x3c make every scale an ordinary number, and no sub-scale zero.
    let block = vec![0x3c; scheme.block_bytes];
    let result = |block: &[u8]| judge::group(scheme, block, i, part, Output::F32, 0).0;
    let moves = |&v: &usize| {
        let (value, mut changed) = (&scheme.values()[v], block.clone());
        value.set(&mut changed, value.get(&block) ^ 1);
        result(&changed) != result(&block)
    };
    scheme.depends(i).iter().copied().filter(moves).collect()
}

/// One byte of a block as a stored value that stands for its own bits.
fn byte(scheme: &Scheme, at: usize) -> Value {
    let integers = Scheme::named(Output::I32.name()).expect("every output type is a scheme");
    let mut value = integers.values()[0].clone();
    let (field, index) = text::field_of(scheme, at);
    value.name = format!("{field}[{index}]");
    (value.family, value.index, value.role) = (field, Some(index), Role::Code);
    value.bits = Vec::from_iter(std::iter::once(8 * at..8 * at + 8));
    value
}
