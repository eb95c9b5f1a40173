//! Lays a shape out in a subject's buffers, with guards.

use std::collections::BTreeMap;

use num_integer::lcm;
use qconform_reference::table;

use super::{BuiltSubject, View};
use crate::case::{DST, Holds, Operand, SLOTS, SRC, Shape, Var};
use crate::formula::Formula;
use crate::ggml::Graph;
use crate::input_error::InputError;
use crate::job::{Form, Item, Passed};
use crate::op::{Contract, Yields};
use crate::stop::Stop;

/// A guard holds what a rounded-up grid would write, within these bounds.
const GUARD_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=4 << 20;
/// Large enough that a kernel may treat a dummy buffer as an array of a few structures.
const UNUSED_BYTES: usize = 1 << 10;
/// Where a subject takes its operands.
pub(crate) struct Storage {
    /// What each buffer holds, and how it ends.
    pub buffers: Vec<(Vec<Item>, Tail)>,
    /// The subject adds to its output, which therefore starts as zeros.
    pub zeroed: bool,
    /// Zero bytes that the host promises behind an input, by its name.
    pub padding: BTreeMap<String, u64>,
    /// Where each of the scheme's fields lies in a block.
    pub field_offsets: Vec<usize>,
    /// The word around inputs of numbers, if it is not to be a NaN.
    pub guard: Option<u32>,
}

/// How a buffer ends.
#[derive(Clone, Copy)]
pub(crate) struct Tail {
    /// A subject that can tell a buffer's length would take a guard for more data.
    pub has_guard: bool,
    /// The size is a multiple of this.
    pub step: usize,
    pub least_bytes: usize,
}

/// All of a launch but the data.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub shape: Shape,
    /// Each buffer's size.
    pub sizes: Vec<usize>,
    /// Rising within each buffer.
    pub regions: Vec<Region>,
    /// By the operand's slot. An operand that is split into planes has the view of whole blocks.
    pub views: [View; SLOTS],
    /// That of the last step.
    pub dispatch: Dispatch,
    /// Those of the steps before it.
    pub earlier: Vec<Dispatch>,
    /// What an engine is asked to compute.
    pub graph: Option<Graph>,
}

/// A kernel's scalars and grid. Any other subject is one invocation with no scalars.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub scalars: Vec<u64>,
    /// The scalars of each buffer that the kernel declares as an open array, by its binding.
    pub arrays: BTreeMap<usize, Vec<u8>>,
    pub threads: [u64; 3],
    pub local: Option<[u32; 3]>,
    /// Invocations before rounding up.
    pub wanted: u64,
}

/// The place of one item.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub item: Item,
    pub buffer: usize,
    pub view: View,
    /// Zero bytes behind it.
    pub padding: usize,
}

impl Storage {
    /// A buffer for each operand, in their order, with plain blocks.
    pub fn apart(contract: &Contract, tail: impl Fn(Operand) -> Tail) -> Self {
        let operands = contract.op.facts().operands.iter().map(|spec| spec.operand);
        Self {
            buffers: operands
                .map(|operand| (vec![Item::Operand(operand)], tail(operand)))
                .collect(),
            zeroed: false,
            padding: BTreeMap::new(),
            field_offsets: contract.scheme.fields.iter().map(|field| field.offset).collect(),
            guard: None,
        }
    }
}

impl Tail {
    /// A guard, and room for any vector load.
    pub const GUARDED: Self = Self { has_guard: true, step: 16, least_bytes: 0 };
}

impl Layout {
    pub(super) fn new(subject: &BuiltSubject<'_>, shape: &Shape) -> Result<Self, Stop> {
        let dispatch = Dispatch {
            scalars: Vec::new(),
            arrays: BTreeMap::new(),
            threads: [1; 3],
            local: None,
            wanted: 1,
        };
        let mut layout = Self {
            shape: *shape,
            sizes: Vec::new(),
            regions: Vec::new(),
            views: Default::default(),
            dispatch,
            earlier: Vec::new(),
            graph: None,
        };
        for operand in subject.constraints.operands() {
            layout.views[operand.slot] = view_alone(subject, shape, operand);
        }
        for (items, tail) in &subject.storage.buffers {
            let size = layout.place(subject, items, *tail)?;
            layout.sizes.push(size);
        }
        subject.code.complete(subject, &mut layout)?;
        Ok(layout)
    }

    /// Places the items of the next buffer, and returns its size.
    fn place(
        &mut self,
        subject: &BuiltSubject<'_>,
        items: &[Item],
        tail: Tail,
    ) -> Result<usize, Stop> {
        let (mut end, mut guard) = (0, 0);
        for item in items {
            let behind = |view: View| View { offset: end + view.offset, ..view };
            let view = match item {
                Item::Operand(operand) => {
                    let view = &mut self.views[operand.slot];
                    let step = lcm(view.item, subject.constraints.multiple(Var::Offset(*operand)));
                    view.offset += usize::next_multiple_of(end + guard, step);
                    *view
                }
                Item::Plane { of, .. } | Item::Activations { of, form: Form::Plane { .. }, .. } => {
                    behind(
                        self.views[of.slot]
                            .with_item(item.plane(subject.scheme).map_or(0, |(bytes, _)| bytes)),
                    )
                }
                Item::Activations { of, .. } => View::contiguous(
                    end + self.views[of.slot].offset,
                    self.dense_bytes(subject, item)?,
                ),
                Item::Counts | Item::Named { .. } => {
                    View::contiguous(end, self.dense_bytes(subject, item)?)
                }
                Item::Scales { per } | Item::Mins { per } => {
                    let dst = self.views[DST.slot];
                    let per_block = subject.scheme.block_len / per * dst.item;
                    behind(View { offset: dst.offset, ..dst.with_item(per_block) })
                }
                Item::Table(name) => View::contiguous(end, table(name).map_or(0, <[u8]>::len)),
                Item::Unused => View::contiguous(end, UNUSED_BYTES),
                Item::Params | Item::Local(_) => return Ok(0),
            };
            let promised =
                item.operand().and_then(|operand| subject.storage.padding.get(operand.name));
            let padding = promised.map_or(0, |bytes| *bytes as usize);
            end = view.end() + padding;
            guard = guard_bytes(subject, &self.shape, item, &view);
            self.regions.push(Region {
                item: item.clone(),
                buffer: self.sizes.len(),
                view,
                padding,
            });
        }
        Ok((end + if tail.has_guard { guard } else { 0 })
            .next_multiple_of(tail.step)
            .max(tail.least_bytes))
    }

    /// The size of a named buffer, or of an input without gaps.
    fn dense_bytes(&self, subject: &BuiltSubject<'_>, item: &Item) -> Result<usize, Stop> {
        let numbers = |of| subject.extents(of, &self.shape).iter().product::<usize>();
        let plane = item.content().plane(subject.scheme).map(|(bytes, _)| bytes);
        Ok(match item.content() {
            Item::Activations { of, scheme, form } => {
                let group = if let Form::Groups(blocks) = form { *blocks } else { 1 };
                let blocks =
                    if *of == DST { numbers(DST) } else { numbers(*of) / scheme.block_len };
                blocks.next_multiple_of(group) * plane.unwrap_or(scheme.block_bytes)
            }
            Item::Counts => self.shape.ne2 * size_of::<i32>(),
            Item::Named { name, holds } => {
                let count =
                    holds.formula().map_or(Ok(1), |formula| self.count(subject, name, formula))?;
                count
                    .saturating_mul(if matches!(**holds, Passed::Parts(_)) {
                        numbers(DST) * size_of::<f32>()
                    } else {
                        1
                    })
                    .min(usize::MAX / 4)
            }
            _ => self.shape.blocks() * plane.unwrap_or(subject.block_stride),
        })
    }

    fn count(&self, contract: &Contract, name: &str, formula: &Formula) -> Result<usize, Stop> {
        let unfit = |why| {
            Stop::Unfit(InputError::new(format!("the size of the buffer `{name}`: {why}"), None))
        };
        let value =
            formula.eval(&|var| self.value(contract, var)).map_err(|error| unfit(error.message))?;
        usize::try_from(value)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| unfit(format!("`{formula}` is {value}")))
    }

    /// The value of a variable, unless it depends on the manifest or the device.
    pub fn value(&self, contract: &Contract, var: Var) -> Option<i64> {
        let (shape, views) = (&self.shape, &self.views);
        let value = match var {
            Var::BlockLen => contract.scheme.block_len,
            Var::BlockBytes => contract.scheme.block_bytes,
            Var::Blocks => shape.blocks(),
            Var::Elements => shape.blocks() * contract.scheme.block_len,
            Var::Cols => contract.cols(shape),
            Var::Rows => shape.rows,
            Var::Ne2 => shape.ne2,
            Var::Ne3 => shape.ne3,
            Var::Extent(operand, dimension) => contract.extents(operand, shape)[dimension],
            Var::Offset(operand) => views[operand.slot].offset,
            Var::Stride(operand, dimension) => views[operand.slot].strides[dimension],
            Var::Tag | Var::Subgroup | Var::Scale => return None,
        };
        value.try_into().ok()
    }

    /// That of every step, in order.
    pub fn dispatches(&self) -> impl Iterator<Item = &Dispatch> {
        self.earlier.iter().chain([&self.dispatch])
    }
}

impl Dispatch {
    /// Workgroups in all.
    pub fn group_count(&self) -> u64 {
        self.groups().into_iter().fold(1, u64::saturating_mul)
    }

    /// Workgroups in each dimension.
    pub fn groups(&self) -> [u64; 3] {
        let local = self.local.unwrap_or([1; 3]);
        [0, 1, 2].map(|d| self.threads[d] / u64::from(local[d]))
    }
}

/// An operand as if it had a buffer to itself.
fn view_alone(subject: &BuiltSubject<'_>, shape: &Shape, operand: Operand) -> View {
    let (constraints, extents) = (&subject.constraints, subject.items(operand, shape));
    let (item, slack) = (subject.item_bytes(operand), shape.slack(operand));
    let step =
        |var| lcm(item, if constraints.mentions(var) { constraints.multiple(var) } else { 1 });
    let mut below = item;
    let (mut order, mut strides) = ([0, 1, 2, 3], [0; 4]);
    if slack.swap > 0 {
        order.swap(slack.swap, slack.swap + 1);
    }
    for dimension in order {
        let step = step(Var::Stride(operand, dimension));
        strides[dimension] = below.next_multiple_of(step) + slack.gaps[dimension] * step;
        below = strides[dimension] * extents[dimension];
    }
    View { offset: slack.offset * step(Var::Offset(operand)), item, extents, strides }
}

/// Room for two workgroups of surplus invocations, each with a row or a block.
fn guard_bytes(subject: &BuiltSubject<'_>, shape: &Shape, item: &Item, view: &View) -> usize {
    let by_invocation = match item.operand() {
        Some(SRC | DST) if subject.ignores_rows() => view.dense_bytes() / shape.blocks(),
        Some(DST) if subject.yields() == Yields::Sums => view.strides[0],
        Some(SRC | DST) => view.strides[1],
        Some(operand) if matches!(subject.spec(operand).holds, Holds::Blocks | Holds::Values) => {
            view.strides[1]
        }
        None if item.is_written() => subject.scheme.block_bytes.max(view.item.isqrt()),
        _ => view.item.min(4),
    };
    (2 * subject.characteristics.workgroup * by_invocation)
        .clamp(*GUARD_BYTES.start(), *GUARD_BYTES.end())
}
