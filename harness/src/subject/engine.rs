//! An operation of a whole ggml engine, with whatever kernels its own dispatch chooses.

use qconform_reference::internal::Arithmetic;
use qconform_reference::{Output, Scheme};

use super::function::{HostBuffers, OUTPUT};
use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject};
use crate::backend::Buffer;
use crate::case::{Case, DST, Exactness, Holds, SRC, Var};
use crate::clock::{Clock, Event};
use crate::ggml::{Device, Expected, Graph, Placed};
use crate::op::{Allowance, Characteristics, Contract, Difference, Op, Paths, Yields};
use crate::stop::Stop;

/// What ggml aligns its tensors to on any device, and so what the offset of a real view keeps to.
const ALIGNMENT: usize = 256;
/// Around an engine's inputs lie other tensors. Its kernels may read into those and multiply by
/// zero, so this is an ordinary number in every type, where a kernel gets a NaN.
const NEIGHBOUR: u32 = 0x3c3c_3c3c;
/// Types that ggml only ever makes of activations, though it claims to take them as weights.
const NO_WEIGHTS: [&str; 2] = ["q8_1", "q8_k"];
/// The rows, blocks and columns of the shape in which an engine is asked whether it offers an operation.
const USUAL_ROWS: usize = 128;
const USUAL_COLS: usize = 256;

struct Operation<'a> {
    device: &'a Device,
    op: Op,
    scheme: &'static Scheme,
    output: Output,
    clock: &'a Clock<'a>,
}

/// `limit` is the narrowest arithmetic that the manifest accepts.
pub(super) fn build<'a>(
    device: &'a Device,
    op: Op,
    scheme: &'static Scheme,
    allowance: Allowance,
    limit: Option<Arithmetic>,
    clock: &'a Clock<'a>,
) -> BuiltSubject<'a> {
    let op = op.as_product().unwrap_or(op);
    let mut contract = Contract::new(op, scheme, allowance);
    contract.paths = (contract.yields() == Yields::Sums).then(|| Paths::new(limit));
    if scheme.name == Output::I32.name() {
        // Rows of integers stay integers.
        contract.output = Output::I32;
    }
    let constraints = &mut contract.constraints;
    // ggml shares weights among batches, but never row indices.
    constraints.broadcasts = op.holding(Holds::Indices).is_none();
    constraints.mentioned.extend([Var::Rows, Var::Cols, Var::Ne2, Var::Ne3]);
    constraints.mentioned.extend(op.facts().own_extents.iter().flat_map(|own| own.variables));
    for operand in op.facts().operands.iter().map(|spec| spec.operand) {
        // ggml makes the output itself, without gaps.
        if operand != DST && (operand != SRC || device.takes_views()) {
            constraints.mentioned.extend(
                (1..4)
                    .map(|dimension| Var::Stride(operand, dimension))
                    .chain([Var::Offset(operand)]),
            );
            constraints.require(Var::Offset(operand), ALIGNMENT);
        }
    }
    let tail = |operand| Tail { step: contract.item_bytes(operand), ..Tail::GUARDED };
    let storage = Storage { guard: Some(NEIGHBOUR), ..Storage::apart(&contract, tail) };
    let buffer_bytes = device.buffer_bytes().min(u64::MAX / 2);
    let characteristics =
        Characteristics { is_gpu: device.is_gpu, buffer_bytes, ..Characteristics::HOST };
    let code = Box::new(Operation { device, op, scheme, output: contract.output, clock });
    BuiltSubject { contract, characteristics, storage, clock, code }
}

/// Why the device does not offer an operation on a scheme, if it does not.
pub(crate) fn refusal(device: &Device, op: Op, scheme: &'static Scheme) -> Option<String> {
    let converts_integers =
        scheme.name == Output::I32.name() && op.holding(Holds::Indices).is_none();
    if NO_WEIGHTS.contains(&scheme.name) || converts_integers {
        return Some("ggml has no weights of this type".to_owned());
    }
    let (allowance, clock) =
        (Allowance::new(Default::default(), OUTPUT, &Default::default(), false), Clock::new(&drop));
    let subject = build(device, op, scheme, allowance, None, &clock);
    let mut shape = crate::case::Shape::matrix(USUAL_COLS / scheme.block_len, USUAL_ROWS);
    let ask = |(ne2, n)| {
        (shape.ne2, shape.own) = (ne2, [n, 1, 1]);
        subject.layout(&subject.constraints.legal(shape)).err().map(|stop| stop.words())
    };
    [(1, 1), (1, USUAL_ROWS), (2, 1)].into_iter().map(ask).collect::<Option<Vec<_>>>()?.pop()
}

impl Operation<'_> {
    fn graph(&self, layout: &Layout) -> Graph<'static> {
        let placed = |(spec, &bytes): (&crate::case::OperandSpec, &usize)| {
            let name = if spec.holds.is_index() { "i32" } else { self.output.name() };
            let scheme =
                Scheme::named(name).filter(|_| spec.holds != Holds::Blocks).unwrap_or(self.scheme);
            let view = layout.views[spec.operand.slot];
            let is_view = layout.shape.slack(spec.operand) != Default::default();
            Placed {
                scheme,
                extents: view.extents,
                offset: view.offset,
                strides: view.strides,
                is_view,
                bytes,
            }
        };
        let facts = self.op.facts();
        let function = facts.ggml_function.expect("an engine has no job for any other operation");
        Graph { function, tensors: facts.operands.iter().zip(&layout.sizes).map(placed).collect() }
    }
}

impl Subject for Operation<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        Ok(Box::new(EngineLane { operation: self, memory: HostBuffers::default() }))
    }

    fn complete(&self, _: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        self.device.offers(&self.graph(layout))
    }

    fn reproducer(&self, layout: &Layout, case: &Case, wrong: &[Difference]) -> Option<String> {
        let names: Vec<_> = self.op.facts().operands.iter().map(|spec| spec.operand.name).collect();
        let check = |wrong: &Difference| {
            let [expected, actual] =
                [wrong.expected, wrong.actual].map(|bits| self.output.to_f64(bits));
            // A right answer to an ordinary case is off too, though by less.
            let is_bounded = case.exactness == Exactness::Ordinary && actual.is_finite();
            Expected {
                index: wrong.index,
                value: expected,
                within: if is_bounded { (actual - expected).abs() / 2.0 } else { 0.0 },
            }
        };
        Some(self.device.program(
            &self.graph(layout),
            &names,
            &Vec::from_iter(wrong.iter().map(check)),
        ))
    }

    fn left_out(&self, _: &Contract) -> Option<String> {
        (!self.device.takes_views())
            .then(|| "the weights were never a view, and could not be read back".to_owned())
    }
}

struct EngineLane<'a> {
    operation: &'a Operation<'a>,
    memory: HostBuffers,
}

impl Lane for EngineLane<'_> {
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop> {
        let mut images = self.memory.fill(buffers)?;
        let announce = || (self.operation.clock.events)(Event::Shape(Box::new(layout.shape)));
        self.operation.device.run(&self.operation.graph(layout), &mut images, announce)?;
        Ok(images.into_iter().map(|image| &*image).collect())
    }
}
