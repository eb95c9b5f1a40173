//! Which rows, columns and batches of each input reach which outputs.
//!
//! One place along one dimension of an input is changed at a time. The reference says which outputs
//! should move, and a launch which do. That shows a wrong index whatever formula made it.

use std::collections::{BTreeMap, BTreeSet};

use super::places::shape_words;
use crate::case::{Case, DST, Holds, OperandSpec};
use crate::diagnosis::experiments::Experiments;
use crate::diagnosis::{sample, text};
use crate::op::{Contract, Yields};
use crate::stop::Stop;
use crate::subject::Poison;

/// Each place takes a launch, so only this many of a dimension are changed.
const MAX_PLACES: usize = 256;
const SENTENCES: usize = 2;
const EXAMPLES: usize = 3;

/// What changing the places along one dimension showed.
#[derive(Default)]
struct Trace {
    /// How many places were changed.
    places: usize,
    /// For each place, the other places whose outputs it moves.
    foreign: BTreeMap<usize, BTreeSet<usize>>,
    /// The places that should move some output, and move none.
    idle: Vec<usize>,
    moves_any: bool,
}

/// `wiring`. `other` has other values in the same shape. Places that move nothing are named only if
/// `all_written`, since those of unwritten outputs never do.
pub(super) fn sentences(
    experiments: &mut Experiments<'_>,
    case: &Case,
    other: &Case,
    all_written: bool,
) -> Result<Vec<String>, Stop> {
    let subject = experiments.subject;
    let right = subject.corrected(case, &subject.untouched(case, Poison::Nan)?, |_| true);
    let actual = sample::output(experiments, case)?;
    let (mut foreign, mut idle, mut moves_any) = (Vec::new(), Vec::new(), false);
    let optional = subject.optional_inputs.iter().map(|&operand| subject.spec(operand));
    for spec in subject.op.facts().operands.iter().chain(optional) {
        // A product's row is scanned elsewhere. A list with one index changed may name a place twice.
        let skips_first =
            spec.holds.is_index() || (spec.holds == Holds::Activations && subject.op.is_product());
        let mut own_idle = Vec::new();
        let mut is_read = None;
        for d in (usize::from(skips_first)..4).filter(|_| spec.operand != DST) {
            if subject.extents(spec.operand, &case.shape)[d] == 1 {
                continue;
            }
            let trace = trace(experiments, [case, other], [&right, &actual], spec, d)?;
            let (noun, name) = (noun(subject, spec, d), spec.operand.name);
            let example = |(at, (place, others)): (usize, (&usize, &BTreeSet<usize>))| {
                let others = text::numbered(noun, &Vec::from_iter(others.clone()), trace.places);
                match at {
                    0 => format!(
                        "changing {noun} {place} of {name} moves the outputs of its {others}"
                    ),
                    _ => format!("{noun} {place} moves those of {others}"),
                }
            };
            let examples = Vec::from_iter(trace.foreign.iter().enumerate().map(example));
            foreign
                .extend((!examples.is_empty()).then(|| text::abridged(examples, EXAMPLES, "; ")));
            // A place can move nothing by chance, but not in a pattern, nor all from some place to an end.
            let is_single = spec.holds == Holds::Activations && d == 0;
            let is_at_end =
                |first: usize| trace.idle.iter().copied().eq(first..first + trace.idle.len());
            let is_telling = text::is_folded(&trace.idle, trace.places)
                || (!is_single && (is_at_end(0) || is_at_end(trace.places - trace.idle.len())));
            own_idle.extend((!trace.idle.is_empty() && is_telling).then(|| {
                let places = text::numbered(noun, &trace.idle, trace.places);
                format!(
                    "{} {places} of {name} moves nothing",
                    if is_single { "negating" } else { "changing" }
                )
            }));
            is_read = is_read.max(Some(trace.moves_any));
        }
        moves_any |= is_read == Some(true);
        match is_read {
            Some(false) if !own_idle.is_empty() => {
                idle.push(format!("changing {} moves nothing", spec.operand));
            }
            _ => idle.extend(own_idle),
        }
    }
    idle.retain(|_| all_written && moves_any);
    let with = shape_words(subject, case);
    let sentences = foreign.into_iter().chain(idle).take(SENTENCES);
    Ok(sentences.map(|words| format!("{words} (with {with})")).collect())
}

fn trace(
    experiments: &mut Experiments<'_>,
    [case, other]: [&Case; 2],
    [right, actual]: [&[u8]; 2],
    spec: &OperandSpec,
    d: usize,
) -> Result<Trace, Stop> {
    let subject = experiments.subject;
    let (extents, _) = items(subject, spec, case);
    let count = actual.len() / subject.output_type().map_or(1, |kind| kind.bytes());
    let mut trace = Trace { places: extents[d].min(MAX_PLACES), ..Trace::default() };
    let (mut owners, mut movers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for place in 0..trace.places {
        let changed = changed(subject, [case, other], spec, d, place);
        let should_move = subject.mismatches(&changed, right);
        should_move.iter().for_each(|one| owners[one.index].push(place));
        let output = sample::output(experiments, &changed)?;
        let moved = (0..count).filter(|&at| subject.read(&output, at) != subject.read(actual, at));
        moved.for_each(|at| movers[at].push(place));
        trace.moves_any |= output != actual;
        trace.idle.extend((output == actual && !should_move.is_empty()).then_some(place));
    }
    // Along a dimension that is summed over, no output belongs to one place.
    let is_summed = owners.iter().any(|owners| owners.len() > 1)
        || (spec.holds == Holds::Activations && d == 0)
        || noun(subject, spec, d) == "key";
    for (owners, movers) in owners.iter().zip(&movers).filter(|_| !is_summed) {
        for (&owner, &mover) in
            owners.iter().flat_map(|owner| movers.iter().map(move |mover| (owner, mover)))
        {
            if mover != owner {
                trace.foreign.entry(mover).or_default().insert(owner);
            }
        }
    }
    Ok(trace)
}

/// An input's extents as a case holds it, and the bytes of one item.
fn items(contract: &Contract, spec: &OperandSpec, case: &Case) -> ([usize; 4], usize) {
    match spec.holds {
        Holds::Blocks => (contract.extents(spec.operand, &case.shape), contract.scheme.block_bytes),
        Holds::Values => (contract.items(spec.operand, &case.shape), contract.values.block_bytes),
        _ => (contract.extents(spec.operand, &case.shape), size_of::<u32>()),
    }
}

/// The case with one place of an input taken from the other case. Single activations are negated
/// instead, since a row with foreign ones might not fit the blocks that it is passed in.
fn changed(
    contract: &Contract,
    [case, other]: [&Case; 2],
    spec: &OperandSpec,
    d: usize,
    place: usize,
) -> Case {
    let (extents, size) = items(contract, spec, case);
    let (step, mut changed) = (extents[..d].iter().product::<usize>(), case.clone());
    let chosen = (0..extents.iter().product()).filter(|item| item / step % extents[d] == place);
    if spec.holds == Holds::Activations && d == 0 {
        let numbers = changed.get_mut::<f32>(spec.operand);
        chosen.for_each(|item| numbers[item] = -numbers[item]);
        return changed;
    }
    let (own, others) = match spec.holds {
        Holds::Blocks => (&mut changed.blocks[..], &other.blocks[..]),
        _ => (changed.get_mut::<u8>(spec.operand), other.get::<u8>(spec.operand)),
    };
    for bytes in chosen.map(|item| item * size..(item + 1) * size) {
        own[bytes.clone()].copy_from_slice(&others[bytes]);
    }
    changed
}

/// What the places along a dimension of an input are called.
fn noun(contract: &Contract, spec: &OperandSpec, d: usize) -> &'static str {
    let (has_keys, has_experts) =
        (contract.yields() == Yields::Means, contract.op.holding(Holds::Experts).is_some());
    let [second, third] = ["batch", "outer batch"];
    let nouns = match spec.holds {
        Holds::Blocks | Holds::Values if has_keys => ["block", "key", "head", "sequence"],
        Holds::Blocks if has_experts => ["block", "row", "expert", third],
        Holds::Blocks if contract.ignores_rows() => {
            [text::unit(contract.scheme), text::unit(contract.scheme), second, third]
        }
        Holds::Blocks | Holds::Values => [text::unit(contract.scheme), "row", second, third],
        Holds::Activations if has_keys => ["element", "query", "head", "sequence"],
        Holds::Activations if has_experts => ["element", "row", "token", third],
        Holds::Activations if contract.op.is_product() => ["element", "column", second, third],
        Holds::Mask => ["key", "query", "head", "sequence"],
        Holds::Experts => ["element", "token", second, third],
        Holds::Indices => ["element", second, third, ""],
        Holds::Activations | Holds::Addends | Holds::Results => ["element", "row", second, third],
    };
    nouns[d]
}
