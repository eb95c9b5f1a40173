//! An operation of a whole ggml engine, with whatever kernels its own dispatch chooses.

use qconform_reference::{Output, Scheme};

use super::function::{HostBuffers, OUTPUT};
use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject, View};
use crate::backend::Buffer;
use crate::case::{Case, DST, Exactness, Holds, Operand, OperandSpec, Shape, Var};
use crate::clock::{Clock, Event};
use crate::ggml::{Device, Expected, Graph, Input, Kind, NOT_OFFERED, Placed};
use crate::job::Job;
use crate::op::{
    Allowance, Characteristics, Contract, Difference, EngineCall, EngineForm, Op, Paths, Yields,
};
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
    clock: &'a Clock<'a>,
}

pub(super) fn build<'a>(
    device: &'a Device,
    job: &Job,
    mut contract: Contract,
    clock: &'a Clock<'a>,
) -> BuiltSubject<'a> {
    let EngineForm { op, activations, index_bytes, .. } = job.engine_form();
    let call = call(op);
    (contract.activations, contract.index_bytes) = (activations, index_bytes);
    contract.is_of_engine = true;
    contract.paths = (contract.yields() == Yields::Sums).then(|| Paths::new(job.arithmetic));
    // Most of attention's kernels compute in f16, and nothing tells which do.
    contract.f16_precision = contract.yields() == Yields::Means;
    if job.scheme.name == Output::I32.name() {
        // Rows of integers stay integers.
        contract.output = Output::I32;
    }
    let constraints = &mut contract.constraints;
    // ggml shares weights among batches, but never the indices of their rows.
    constraints.broadcasts = op.holding(Holds::Indices).is_none() || !call.has_weights;
    constraints.mentioned.extend([Var::Rows, Var::Cols, Var::Ne2, Var::Ne3, Var::Scale]);
    constraints.mentioned.extend(op.facts().own_extents.iter().flat_map(|own| own.variables));
    for operand in op.facts().operands.iter().map(|spec| spec.operand) {
        if !call.dense.contains(&operand) && (operand != op.source() || device.takes_views()) {
            constraints.mentioned.extend(
                (1..4)
                    .map(|dimension| Var::Stride(operand, dimension))
                    .chain([Var::Offset(operand)]),
            );
            constraints.require(Var::Offset(operand), ALIGNMENT);
        } else if operand == DST && call.tensors.contains(&DST) {
            // A copy into a cache starts at whichever row is next.
            constraints.mentioned.insert(Var::Offset(DST));
        }
    }
    op.constrain(&mut contract);
    let tail = |operand| Tail { step: contract.item_bytes(operand), ..Tail::GUARDED };
    let storage = Storage { guard: Some(NEIGHBOUR), ..Storage::apart(&contract, tail) };
    let buffer_bytes = device.buffer_bytes().min(u64::MAX / 2);
    let characteristics =
        Characteristics { is_gpu: device.is_gpu, buffer_bytes, ..Characteristics::HOST };
    BuiltSubject {
        contract,
        characteristics,
        storage,
        clock,
        code: Box::new(Operation { device, clock }),
    }
}

fn call(op: Op) -> EngineCall {
    op.facts().in_engines.expect("an engine has no job for any other operation")
}

/// Why the device does not offer a job, if it does not.
pub(crate) fn refusal(device: &Device, job: &Job) -> Option<String> {
    let EngineForm { op, since, .. } = job.engine_form();
    let converts_integers =
        job.scheme.name == Output::I32.name() && op.holding(Holds::Indices).is_none();
    let is_read =
        |scheme: &Scheme| op.facts().yields != Yields::Bytes && NO_WEIGHTS.contains(&scheme.name);
    if is_read(job.scheme) || is_read(job.values) || converts_integers {
        return Some("ggml has no weights of this type".to_owned());
    } else if !call(op).has_weights && !device.takes_views() {
        return Some(NOT_OFFERED.to_owned());
    } else if !device.is_at_least(since) {
        return Some(format!("that takes ggml {}.{} or later", since[0], since[1]));
    }
    let clock = Clock::new(&drop);
    let allowance = Allowance::new(Default::default(), OUTPUT, &Default::default(), false);
    let mut contract = Contract::new(op, job.scheme, allowance);
    contract.values = job.values;
    let subject = build(device, job, contract, &clock);
    let mut shape = Shape::matrix(USUAL_COLS / job.scheme.block_len, USUAL_ROWS);
    let ask = |(ne2, n)| {
        (shape.ne2, shape.own) = (ne2, [n, 1, 1]);
        subject.layout(&subject.constraints.legal(shape)).err().map(|stop| stop.words())
    };
    [(1, 1), (1, USUAL_ROWS), (2, 1)].into_iter().map(ask).collect::<Option<Vec<_>>>()?.pop()
}

fn graph(contract: &Contract, layout: &Layout) -> Graph {
    let call = call(contract.op);
    // A model's copy into its cache joins the heads of a token into one row.
    let is_reshaped =
        call.tensors.contains(&DST) && call.dense.contains(&DST) && layout.shape.rows % 3 == 2;
    let placed = |(spec, &bytes): (&OperandSpec, &usize)| {
        let plain = |kind: Output| Scheme::named(kind.name()).expect("it is in the registry");
        let kind = match spec.holds {
            Holds::Blocks => Kind::Scheme(contract.scheme),
            Holds::Values => Kind::Scheme(contract.values),
            Holds::Activations => Kind::Scheme(contract.activations),
            Holds::Mask => Kind::Scheme(plain(Output::F16)),
            Holds::Results | Holds::Addends => Kind::Scheme(plain(contract.output)),
            Holds::Indices | Holds::Experts if contract.index_bytes == size_of::<i64>() => {
                Kind::I64
            }
            Holds::Indices | Holds::Experts => Kind::Scheme(plain(Output::I32)),
        };
        let View { mut extents, offset, mut strides, .. } = layout.views[spec.operand.slot];
        if spec.operand == DST && is_reshaped {
            extents = [extents[0] * extents[1], extents[2], extents[3], 1];
            strides = [strides[0], strides[2], strides[3], strides[3] * extents[2]];
        }
        let is_view = layout.shape.slack(spec.operand) != Default::default();
        Placed { kind, extents, offset, strides, is_view, bytes }
    };
    let operands = contract.op.facts().operands;
    let place = |operand: &Operand| operands.iter().position(|spec| spec.operand == *operand);
    Graph {
        function: call.function,
        tensors: operands.iter().zip(&layout.sizes).map(placed).collect(),
        arguments: match call.tensors {
            [] => (0..operands.len()).filter(|&at| operands[at].operand != DST).collect(),
            tensors => tensors.iter().filter_map(place).collect(),
        },
        numbers: contract
            .op
            .scale(contract, &layout.shape)
            .iter()
            .chain(call.numbers)
            .copied()
            .collect(),
        has_weights: call.has_weights,
    }
}

impl Subject for Operation<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        Ok(Box::new(EngineLane { operation: self, memory: HostBuffers::default() }))
    }

    fn complete(&self, contract: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        let graph = graph(contract, layout);
        self.device.offers(&graph)?;
        layout.graph = Some(graph);
        Ok(())
    }

    fn reproducer(
        &self,
        contract: &Contract,
        layout: &Layout,
        case: &Case,
        wrong: &[Difference],
    ) -> Option<String> {
        let input = |spec: &OperandSpec| Input {
            name: spec.operand.name,
            file: if spec.holds == Holds::Blocks { "blocks" } else { spec.operand.name },
            is_in_words: !matches!(spec.holds, Holds::Blocks | Holds::Values),
        };
        let inputs: Vec<_> = contract.op.facts().operands.iter().map(input).collect();
        let check = |wrong: &Difference| {
            let [expected, actual] = [wrong.expected, wrong.actual]
                .map(|bits| contract.output_type().map_or(bits.into(), |kind| kind.to_f64(bits)));
            // A right answer to a case with a bound is off too, though by less.
            let is_bounded = (case.exactness == Exactness::Ordinary
                || contract.yields() == Yields::Means)
                && actual.is_finite();
            Expected {
                index: wrong.index,
                value: expected,
                within: if is_bounded { (actual - expected).abs() / 2.0 } else { 0.0 },
            }
        };
        Some(self.device.program(
            layout.graph.as_ref()?,
            &inputs,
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
        let graph = layout.graph.as_ref().expect("the layout is an engine's");
        self.operation.device.run(graph, &mut images, announce)?;
        Ok(images.into_iter().map(|image| &*image).collect())
    }
}
