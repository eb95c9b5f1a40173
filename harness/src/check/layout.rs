//! Lays a shape out in a kernel's buffers, with guards, and evaluates its scalars and grid.

use qconform_reference::table;

use super::freedom::lcm;
use super::rig::{Rig, Stop};
use super::scalars;
use super::shape::Shape;
use super::view::View;
use crate::backend::{Backend, BindingKind};
use crate::formula::{Formula, Var};
use crate::input_error::{InputError, Place};
use crate::job::{Grid, Item, Op, Tensor};

/// A guard holds what a rounded-up grid would write, within these bounds.
const GUARD_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=4 << 20;
/// Large enough that a kernel may treat a dummy buffer as an array of a few structures.
const UNUSED_BYTES: usize = 1 << 10;
/// A grid is absurd if it has more invocations than both of these allow.
const MAX_THREADS: u64 = 1 << 24;
const MAX_THREADS_PER_ELEMENT: u64 = 1 << 10;

/// All of a launch but the data.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// Each buffer's size.
    pub sizes: Vec<usize>,
    /// Rising within each buffer.
    pub regions: Vec<Region>,
    pub scalars: Vec<u64>,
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

impl Layout {
    pub fn new(rig: &Rig<'_>, shape: &Shape) -> Result<Self, Stop> {
        let mut views = Tensor::ALL.map(|tensor| tensor_view(rig, shape, tensor));
        let (mut regions, mut sizes) = (Vec::new(), Vec::new());
        for buffer in 0..rig.call.bind.value.len() {
            sizes.push(place(rig, shape, buffer, &mut views, &mut regions));
        }
        let variables = |var| variable(rig, shape, &views, var);
        for (name, &most) in &rig.call.maximum {
            if Var::named(name).and_then(variables).is_some_and(|value| value as u64 > most) {
                return Err(Stop::Limit(format!("the manifest's maximum of `{name}` is {most}")));
            }
        }

        for (size, items) in sizes.iter_mut().zip(&rig.call.bind.value) {
            if let [Item::Local(bytes)] = &items[..] {
                *size = positive(bytes, rig.call.bind.place.as_ref(), &variables)? as usize;
            }
        }
        let mut values = Vec::new();
        for (scalar, key) in rig.interface.scalars.iter().zip(&rig.keys) {
            values.push(match key {
                Some(key) => {
                    let setting = &rig.call.set[key];
                    let number = scalars::number(setting, &variables)?;
                    let unfit = |why| Stop::Unfit(InputError::new(why, setting.place.as_ref()));
                    scalars::encode(scalar, number).map_err(unfit)?
                }
                None => 0,
            });
        }
        let local = local_size(rig, &variables)?;
        let (threads, wanted) = grid(rig, shape, local, &variables)?;
        Ok(Self { sizes, regions, scalars: values, threads, local, wanted })
    }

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

/// A tensor as if it had a buffer to itself.
fn tensor_view(rig: &Rig<'_>, shape: &Shape, tensor: Tensor) -> View {
    let Shape { row_blocks, rows, ne2, ne3, ids, .. } = *shape;
    let cols = row_blocks * rig.job.scheme.block_len;
    let extents = match (tensor, rig.job.op) {
        (Tensor::Src, _) | (Tensor::Dst, Op::Repack | Op::Scales) => [row_blocks, rows, ne2, ne3],
        (Tensor::Dst, Op::Dequant) => [cols, rows, ne2, ne3],
        (Tensor::Dst, Op::GetRows) => [cols, ids[0], ne2, ne3],
        (Tensor::Dst, Op::MatVec) => [rows, 1, ne2, ne3],
        (Tensor::X, _) => [cols, 1, ne2, ne3],
        (Tensor::Ids, _) => [ids[0], ids[1], ids[2], 1],
    };
    let (item, slack) = (rig.call.item_bytes(rig.job.op, tensor), shape.slack(tensor));
    let step =
        |var| lcm(item, if rig.freedom.mentions(var) { rig.freedom.multiple(var) } else { 1 });
    let mut below = item;
    let (mut order, mut strides) = ([0, 1, 2, 3], [0; 4]);
    if slack.swap > 0 {
        order.swap(slack.swap, slack.swap + 1);
    }
    for dimension in order {
        let step = step(Var::Stride(tensor, dimension));
        strides[dimension] = below.next_multiple_of(step) + slack.gaps[dimension] * step;
        below = strides[dimension] * extents[dimension];
    }
    View { offset: slack.offset * step(Var::Offset(tensor)), item, extents, strides }
}

/// Places the items of one buffer, and returns its size.
fn place(
    rig: &Rig<'_>,
    shape: &Shape,
    buffer: usize,
    views: &mut [View; 4],
    regions: &mut Vec<Region>,
) -> usize {
    let (mut end, mut guard) = (0, 0);
    for item in &rig.call.bind.value[buffer] {
        let behind = |view: View| View { offset: end + view.offset, ..view };
        let view = match item {
            Item::Tensor(tensor) => {
                let view = &mut views[*tensor as usize];
                let step = lcm(view.item, rig.freedom.multiple(Var::Offset(*tensor)));
                view.offset += usize::next_multiple_of(end + guard, step);
                *view
            }
            Item::Plane { of, field, .. } => {
                behind(views[*of as usize].with_item(rig.job.scheme.fields[*field].size))
            }
            Item::Scales { per } | Item::Mins { per } => {
                let dst = views[Tensor::Dst as usize];
                let per_block = rig.job.scheme.block_len / per * dst.item;
                behind(View { offset: dst.offset, ..dst.with_item(per_block) })
            }
            Item::Table(name) => View::contiguous(end, table(name).map_or(0, <[u8]>::len)),
            Item::Unused => View::contiguous(end, UNUSED_BYTES),
            Item::Params | Item::Local(_) => return 0,
        };
        let promised = item.tensor().and_then(|tensor| rig.call.padding.get(&tensor));
        let padding = promised.map_or(0, |bytes| *bytes as usize);
        end = view.end() + padding;
        guard = guard_bytes(rig, shape, item, &view);
        regions.push(Region { item: item.clone(), buffer, view, padding });
    }
    match rig.binding(buffer) {
        _ if rig.job.backend() == Backend::Exec => end,
        Some(binding) if binding.length_queried || binding.kind == BindingKind::Uniform => {
            let step = lcm(binding.element_bytes.max(1) as usize, 4);
            end.next_multiple_of(step).max(binding.min_bytes as usize)
        }
        Some(binding) => (end + guard).next_multiple_of(16).max(binding.min_bytes as usize),
        None => (end + guard).next_multiple_of(16),
    }
}

/// Room for two workgroups of surplus invocations, each with a row or a block.
fn guard_bytes(rig: &Rig<'_>, shape: &Shape, item: &Item, view: &View) -> usize {
    let by_invocation = match item.tensor() {
        Some(Tensor::Src | Tensor::Dst) if rig.job.op != Op::MatVec && rig.freedom.is_flat() => {
            view.dense_bytes() / shape.blocks()
        }
        Some(Tensor::Dst) if rig.job.op == Op::MatVec => view.strides[0],
        Some(Tensor::Src | Tensor::Dst) => view.strides[1],
        _ => view.item.min(4),
    };
    (2 * rig.workgroup() * by_invocation).clamp(*GUARD_BYTES.start(), *GUARD_BYTES.end())
}

fn variable(rig: &Rig<'_>, shape: &Shape, views: &[View; 4], var: Var) -> Option<i64> {
    let block_len = rig.job.scheme.block_len;
    let value = match var {
        Var::Blocks => shape.blocks(),
        Var::Elements => shape.blocks() * block_len,
        Var::Cols => shape.row_blocks * block_len,
        Var::Rows => shape.rows,
        Var::Ne2 => shape.ne2,
        Var::Ne3 => shape.ne3,
        Var::IdsNe(dimension) => shape.ids[dimension],
        Var::Offset(tensor) => views[tensor as usize].offset,
        Var::Stride(tensor, dimension) => views[tensor as usize].strides[dimension],
        Var::BlockLen | Var::BlockBytes | Var::Tag | Var::Subgroup => {
            return super::rig::constant(rig.job, &rig.limits, var);
        }
    };
    value.try_into().ok()
}

fn positive(
    formula: &Formula,
    place: Option<&Place>,
    variables: &dyn Fn(Var) -> Option<i64>,
) -> Result<u32, Stop> {
    let value = scalars::evaluate(formula, place, variables)?;
    u32::try_from(value).ok().filter(|value| *value > 0).ok_or_else(|| {
        let message = format!("`{formula}` is {value}; expected a size from 1 to {}", u32::MAX);
        Stop::Unfit(InputError::new(message, place))
    })
}

fn local_size(
    rig: &Rig<'_>,
    variables: &dyn Fn(Var) -> Option<i64>,
) -> Result<Option<[u32; 3]>, Stop> {
    let Some(given) = &rig.call.local else { return Ok(rig.interface.local) };
    let mut local = [1; 3];
    for (size, formula) in local.iter_mut().zip(&given.value) {
        *size = positive(formula, given.place.as_ref(), variables)?;
    }
    match rig.interface.local {
        Some(fixed) if fixed != local => {
            let message = format!("`local` is {local:?}, but the kernel requires {fixed:?}");
            Err(InputError::new(message, given.place.as_ref()).into())
        }
        _ => Ok(Some(local)),
    }
}

/// Invocations in each dimension, and how many there are in all before rounding up.
fn grid(
    rig: &Rig<'_>,
    shape: &Shape,
    local: Option<[u32; 3]>,
    variables: &dyn Fn(Var) -> Option<i64>,
) -> Result<([u64; 3], u64), Stop> {
    let place = rig.call.grid.place.as_ref();
    let counts_groups = matches!(rig.call.grid.value, Grid::Groups(_));
    if counts_groups && local.is_none() {
        let mistake =
            InputError::new("`groups` needs a local size, and the kernel fixes none", place);
        return Err(mistake.help("add `local`").into());
    }
    let mut threads = local.unwrap_or([1; 3]).map(u64::from);
    let mut wanted = 1_u64;
    for (size, formula) in threads.iter_mut().zip(rig.call.grid.value.formulas()) {
        let count = u64::from(positive(formula, place, variables)?);
        let count = if counts_groups { count * *size } else { count };
        wanted = wanted.saturating_mul(count);
        *size = count.next_multiple_of(*size);
    }
    let elements = rig.decoded_elements(shape) as u64;
    if wanted > MAX_THREADS.max(elements * MAX_THREADS_PER_ELEMENT) {
        let message = format!("the grid has {wanted} invocations for {elements} elements");
        let limit = format!("the limit is {MAX_THREADS}, or {MAX_THREADS_PER_ELEMENT} an element");
        return Err(InputError::new(message, place).help(limit).into());
    }
    Ok((threads, wanted))
}
