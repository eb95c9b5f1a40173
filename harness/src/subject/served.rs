//! A program that stays for a whole job, and works on arrays in memory that it shares with the worker.
//! A Python function is served by such a program of our own. `docs/protocol.md` has the protocol.

mod connection;
mod memory;
mod message;
mod python;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;

use qconform_reference::Output;
use qconform_reference::internal::Arithmetic;
use qconform_reference::judge::Part;
use qconform_reports::internal::JobRecord;

use self::connection::Connection;
use self::memory::SharedMemory;
use self::message::{Array, Launch, Start, VERSION};
use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject};
use crate::backend::Buffer;
use crate::case::{DST, Holds, Operand, Shape, ShapeConstraints, Var};
use crate::clock::Clock;
use crate::formula;
use crate::job::{Call, Item, Job, Served, Server};
use crate::op::{Characteristics, Contract, Paths, Yields};
use crate::stop::Stop;
use crate::sync::lock;

/// The type of an array of blocks, whose last axis counts bytes.
const BYTES: &str = "u8";

struct Program<'a> {
    call: &'a Call,
    /// One for each buffer.
    arrays: Vec<ArrayKind>,
    constraints: ShapeConstraints,
    /// The arithmetic of a product, if it can be neither found nor read in the manifest.
    assumed: Option<Arithmetic>,
    connection: Mutex<Connection>,
    /// The memory of lanes that have ended, which the program may still have mapped.
    idle: Mutex<Vec<SharedMemory>>,
}

/// What is the same for an operand's array in every launch.
struct ArrayKind {
    operand: Operand,
    item: &'static str,
    /// How many of its four extents are axes. The others are always one.
    rank: usize,
}

pub(super) fn build<'a>(
    job: &'a Job,
    served: &Served,
    contract: impl Fn(Output) -> Contract,
    clock: &'a Clock<'a>,
) -> Result<BuiltSubject<'a>, Stop> {
    let call = job.call.as_ref().expect("a program that stays has a call");
    let mut contract = contract(call.output);
    complete_contract(&mut contract, job, call);
    let arrays = Vec::from_iter(call.bind.value.iter().map(|items| array_kind(&contract, items)));
    let first = contract.constraints.own_extents.map(|own| own.variables[0].to_string());
    // Too many row indices are left out and listed, and too many columns or queries are made fewer.
    if let Some(&most) = first.and_then(|name| call.maximum.get(&name))
        && contract.op.holding(Holds::Indices).is_none()
    {
        contract.constraints.max_own = most as usize;
    }

    let (mut command, name) = match &served.server {
        Server::Program { program, args } => {
            let mut command = Command::new(program);
            command.args(args);
            (command, program.display().to_string())
        }
        Server::Python(function) => {
            (python::command(function), format!("{}:{}", job.name, function.function))
        }
    };
    command.envs(&served.env);
    let inputs = arrays.iter().map(|array| array.operand).filter(|&operand| operand != DST);
    let scale = contract.op.scale(&contract, &Shape::matrix(1, 1));
    let start = Start {
        protocol: VERSION,
        op: job.op.name(),
        scheme: job.scheme.name,
        v_scheme: job.op.holding(Holds::Values).map(|_| job.values.name),
        block_len: job.scheme.block_len,
        block_bytes: job.scheme.block_bytes,
        inputs: inputs.map(|operand| operand.name).collect(),
        numbers: Vec::from_iter(scale.map(|_| Var::Scale.to_string())),
    };
    let connection = Mutex::new(clock.build(|| Connection::open(command, name, &start))?);

    let storage = Storage {
        buffers: call.bind.value.iter().map(|items| (items.clone(), Tail::GUARDED)).collect(),
        zeroed: call.zeroed,
        ..Storage::apart(&contract, |_| Tail::GUARDED)
    };
    let constraints = contract.constraints.clone();
    let is_assumed = job.op.is_product() && job.arithmetic.is_none() && !job.finds_arithmetic();
    let assumed = is_assumed.then(|| job.declared_arithmetic());
    let code = Box::new(Program {
        call,
        arrays,
        constraints,
        assumed,
        connection,
        idle: Mutex::default(),
    });
    Ok(BuiltSubject { contract, characteristics: Characteristics::HOST, storage, clock, code })
}

fn complete_contract(contract: &mut Contract, job: &Job, call: &Call) {
    let op = contract.op;
    (contract.output, contract.activations) = (call.output, call.activations);
    (contract.f16_precision, contract.index_bytes) = (call.f16_precision, call.index_bytes);
    contract.optional_inputs = job.optional_inputs();
    contract.parts.extend(job.items().filter_map(|item| match *item {
        Item::Scales { per } => Some((Part::Scale, per)),
        Item::Mins { per } => Some((Part::Min, per)),
        _ => None,
    }));
    contract.paths = op.is_product().then(|| match job.finds_arithmetic() {
        true => Paths::new(job.arithmetic),
        false => Paths::declared(job.declared_arithmetic()),
    });

    let constraints = &mut contract.constraints;
    contract.optional_inputs.iter().for_each(|&operand| constraints.add_operand(operand));
    constraints.broadcasts = call.broadcast;
    constraints.mentioned.extend([Var::Rows, Var::Cols, Var::Scale]);
    // Only experts, heads and sequences come in batches.
    if op.holding(Holds::Experts).is_some() || op.facts().yields == Yields::Means {
        constraints.mentioned.extend([Var::Ne2, Var::Ne3]);
        constraints.mentioned.extend(op.facts().own_extents.iter().flat_map(|own| own.variables));
    }
    for (name, &of) in &call.multiple {
        let var = formula::variable(name).expect("the manifest's reader has checked it");
        constraints.require(var, of as usize);
    }
    op.constrain(contract);
}

fn array_kind(contract: &Contract, items: &[Item]) -> ArrayKind {
    let [Item::Operand(operand)] = *items else {
        // The scales, and behind them the minimums.
        return ArrayKind { operand: DST, item: contract.output.name(), rank: 2 };
    };
    let item = match contract.spec(operand).holds {
        Holds::Blocks | Holds::Values => BYTES,
        Holds::Results => contract.output.name(),
        Holds::Activations => contract.activations.name,
        Holds::Indices | Holds::Experts if contract.index_bytes == size_of::<i64>() => "i64",
        Holds::Indices | Holds::Experts => Output::I32.name(),
        Holds::Addends => Output::F32.name(),
        Holds::Mask => Output::F16.name(),
    };
    let loosest = Shape { ne2: 2, ne3: 2, own: [2; 3], ..Shape::matrix(2, 2) };
    let extents = contract.extents(operand, &contract.constraints.legal(loosest));
    let rank = 1 + extents.iter().rposition(|&extent| extent > 1).unwrap_or(0);
    ArrayKind { operand, item, rank }
}

impl ArrayKind {
    /// The array that fills a buffer's regions, where that buffer starts at `offset`.
    fn in_launch(&self, layout: &Layout, buffer: usize, offset: usize) -> Array {
        let regions = Vec::from_iter(layout.regions.iter().filter(|one| one.buffer == buffer));
        let view = regions[0].view;
        let mut shape = view.extents[..self.rank].to_vec();
        // An item is a block, a number, or the values of a block's groups.
        shape[0] *= if self.item == BYTES {
            view.item
        } else {
            view.item / layout.views[self.operand.slot].item
        };
        shape.extend((regions.len() > 1).then_some(regions.len()));
        shape.reverse();
        Array { item: self.item, shape, offset: offset + view.offset }
    }
}

impl Subject for Program<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        let memory = lock(&self.idle).pop().map_or_else(SharedMemory::new, Ok)?;
        Ok(Box::new(ProgramLane { program: self, memory: Some(memory) }))
    }

    fn complete(&self, contract: &Contract, layout: &mut Layout) -> Result<(), Stop> {
        for (name, &most) in &self.call.maximum {
            let value = formula::variable(name).and_then(|var| layout.value(contract, var));
            if value.is_some_and(|value| value as u64 > most) {
                return Err(Stop::Limit(format!("the maximum of `{name}` is {most}")));
            }
        }
        let scale = contract.op.scale(contract, &layout.shape);
        layout.dispatch.scalars.extend(scale.map(|scale| f64::from(scale).to_bits()));
        Ok(())
    }

    fn describe(&self, result: &mut JobRecord) {
        result.notes.extend(self.assumed.map(|arithmetic| {
            format!("a rounded result hides the arithmetic, so it was taken to be \"{arithmetic}\"; `arithmetic` gives another")
        }));
    }

    fn left_out(&self, contract: &Contract) -> Option<String> {
        let batches =
            if contract.constraints.mentions(Var::Ne2) { "" } else { ", and had no batches" };
        Some(format!("every array was contiguous{batches}"))
    }

    fn named_scalars(&self, layout: &Layout) -> BTreeMap<String, u64> {
        layout.dispatch.scalars.iter().map(|&bits| (Var::Scale.to_string(), bits)).collect()
    }
}

struct ProgramLane<'a> {
    program: &'a Program<'a>,
    /// `None` only as the lane ends.
    memory: Option<SharedMemory>,
}

impl Lane for ProgramLane<'_> {
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop> {
        let (program, memory) = (self.program, self.memory.as_mut().expect("the lane is live"));
        let places = memory.fill(buffers)?;
        let arrays = program.arrays.iter().zip(&places).enumerate();
        let arrays = arrays.map(|(buffer, (kind, place))| {
            (kind.operand.name, kind.in_launch(layout, buffer, place.start))
        });
        let numbers = program.named_scalars(layout).into_iter();
        let mut connection = lock(&program.connection);
        let launch = Launch {
            launch: connection.next_number(),
            file: memory.path(),
            bytes: memory.bytes().len(),
            arrays: arrays.collect(),
            numbers: numbers.map(|(name, bits)| (name, f64::from_bits(bits))).collect(),
        };
        connection.launch(&launch, || program.constraints.words(&layout.shape))?;
        Ok(places.into_iter().map(|place| &memory.bytes()[place]).collect())
    }
}

impl Drop for ProgramLane<'_> {
    fn drop(&mut self) {
        lock(&self.program.idle).extend(self.memory.take());
    }
}
