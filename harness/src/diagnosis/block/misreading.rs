//! Makes a guess of a rewiring, and puts it into words family by family.

use std::collections::BTreeMap;
use std::ops::Range;

use super::guess::Guess;
use super::rewiring::{self, BitOrigin, OWN, Reading, Rewiring};
use super::spec::{Spec, bits_of};
use crate::diagnosis::text;

/// How many values a sentence spells out.
const EXAMPLES: usize = 3;
const MAX_CLAUSES: usize = 3;

/// Bits of a value that come from the wrong place: where they lie, and where they are read.
struct Move {
    v: usize,
    own: usize,
    from: usize,
}

/// The same with each reading of a value replaced by the one that moves most bits. A parity, say,
/// comes out the same whether one bit of a window has moved or all have.
pub(super) fn widened(rewiring: &Rewiring) -> Rewiring {
    let mut widened = Rewiring::new();
    for ((v, reading), outputs) in rewiring {
        let moved = |reading: &Reading| reading.iter().filter(|origin| **origin != OWN).count();
        let others = rewiring.keys().filter(|(other, _)| other == v).map(|(_, other)| other);
        let widest = others.max_by_key(|other| moved(other)).unwrap_or(reading);
        widened.entry((*v, widest.clone())).or_default().extend(outputs);
    }
    widened
}

/// Nothing is known of the `wrong` positions that the rewiring leaves out.
pub(super) fn guess<'a>(spec: &'a Spec, rewiring: &Rewiring, wrong: &[usize]) -> Guess<'a> {
    let mut readings = vec![Vec::new(); spec.len()];
    for (reading, outputs) in rewiring {
        outputs.iter().for_each(|&at| readings[at].push(reading.clone()));
    }
    let (wrong, mut clauses) = (wrong.to_vec(), clauses(spec, rewiring));
    if clauses.len() > MAX_CLAUSES {
        clauses[MAX_CLAUSES - 1] =
            format!("{} further misreadings are made", clauses.len() + 1 - MAX_CLAUSES);
        clauses.truncate(MAX_CLAUSES);
    }
    Guess::rewriting(spec, clauses.join(", and "), move |block, at| {
        (!readings[at].is_empty() || !wrong.contains(&at)).then_some(())?;
        rewiring::apply(spec, &readings[at], block)
    })
}

/// One for each kind of misreading.
fn clauses(spec: &Spec, rewiring: &Rewiring) -> Vec<String> {
    let mut swaps: BTreeMap<usize, Vec<(usize, usize)>> = BTreeMap::new();
    let mut moves: BTreeMap<(usize, usize, usize), Vec<Move>> = BTreeMap::new();
    let mut stuck: BTreeMap<(usize, usize, usize, BitOrigin), Vec<usize>> = BTreeMap::new();
    for (v, reading) in rewiring.keys() {
        let (v, own) = (*v, bits_of(&spec.values[*v]));
        let family = spec.family(spec.values[v].family).next().unwrap_or(v);
        if let Some(other) = stand_in(spec, v, reading) {
            swaps.entry(family).or_default().push((v, other));
            continue;
        }
        let bits: Vec<_> = (0..own.len()).collect();
        for run in bits.chunk_by(|&a, &b| reading[a] == reading[b] && own[a] + 1 == own[b]) {
            let (start, end) = (run[0], run[0] + run.len());
            match reading[start] {
                OWN => {}
                BitOrigin::Shifted(by) => {
                    let moved =
                        Move { v, own: own[start], from: own[start].wrapping_add_signed(by) };
                    moves.entry((family, start, end)).or_default().push(moved);
                }
                source => stuck.entry((family, start, end, source)).or_default().push(v),
            }
        }
    }

    // A few values that happen to land on others are part of the same fault as the rest.
    for (family, pairs) in swaps
        .extract_if(.., |family, _| moves.keys().any(|key| key.0 == *family))
        .collect::<Vec<_>>()
    {
        for (v, other) in pairs {
            let mut start = 0;
            for (own, from) in spec.values[v].bits.iter().zip(&spec.values[other].bits) {
                let moved = Move { v, own: own.start, from: from.start };
                moves.entry((family, start, start + own.len())).or_default().push(moved);
                start += own.len();
            }
        }
    }
    let mut clauses: Vec<_> =
        swaps.iter().map(|(&family, pairs)| (family, swapped(spec, rewiring, pairs))).collect();
    clauses.extend(moves.iter_mut().map(|(&(family, start, end), moves)| {
        moves.sort_by_key(|moved| moved.v);
        (family, moved(spec, start..end, moves))
    }));
    clauses.extend(stuck.iter().map(|(&(family, start, end, source), values)| {
        let bits = bits_of(&spec.values[values[0]]);
        let fields = text::fields_of(spec.scheme, bits[start..end].iter().copied());
        let what = format!("{} (in {fields})", part(spec, start..end, values));
        let verb = verb(spec, start..end, values);
        let BitOrigin::Fixed(set) = source else {
            return (family, format!("{what} {verb} inverted"));
        };
        let state = if set { "set" } else { "zero" };
        let is_whole = values.iter().all(|&v| is_always_misread(spec, rewiring, v));
        let others =
            if is_whole { String::new() } else { format!(" for the wrong {}s", spec.noun()) };
        (family, format!("{what} {verb} taken as {state}{others}"))
    }));
    clauses.sort_by_key(|(family, _)| *family);
    clauses.into_iter().map(|(_, text)| text).collect()
}

/// Whether every output that value `v` feeds reads it wrongly.
fn is_always_misread(spec: &Spec, rewiring: &Rewiring, v: usize) -> bool {
    let misled = rewiring.iter().filter(|((of, _), _)| *of == v).map(|(_, outputs)| outputs.len());
    misled.sum::<usize>() == spec.fed_by(v).len()
}

/// The verb that goes with a [`part`].
fn verb(spec: &Spec, bits: Range<usize>, values: &[usize]) -> &'static str {
    let is_plural = match bits.len() == spec.values[values[0]].width() {
        true => values.iter().any(|&v| v != values[0]),
        false => bits.len() > 1,
    };
    if is_plural { "are" } else { "is" }
}

/// The value whose bits a reading takes, all of them and in order.
fn stand_in(spec: &Spec, v: usize, reading: &Reading) -> Option<usize> {
    let taken =
        bits_of(&spec.values[v]).into_iter().zip(reading).map(|(own, source)| match source {
            BitOrigin::Shifted(by) => own.checked_add_signed(*by),
            _ => None,
        });
    let taken: Vec<_> = taken.collect::<Option<_>>()?;
    spec.values
        .iter()
        .position(|other| other.role == spec.values[v].role && bits_of(other) == taken)
}

/// `sub_scale[4..=7]`, or `bits 4..=5 of` them.
fn part(spec: &Spec, bits: Range<usize>, values: &[usize]) -> String {
    let mut values = values.to_vec();
    values.dedup();
    match bits.len() == spec.values[values[0]].width() {
        true => spec.name_values(&values),
        false => format!("{} of {}", text::bit_span(bits), spec.name_values(&values)),
    }
}

/// Values that are used in place of others of one family.
fn swapped(spec: &Spec, rewiring: &Rewiring, pairs: &[(usize, usize)]) -> String {
    let family = spec.values[pairs[0].0].family;
    let members: Vec<_> = spec.family(family).collect();
    let replaced = |pairs: &[(usize, usize)]| Vec::from_iter(pairs.iter().map(|pair| pair.0));
    let index = |v: usize| spec.values[v].index.unwrap_or(0) as isize;
    let (first, used) = pairs[0];
    let other = spec.values[used].family;

    let is_unread =
        |v: usize| is_always_misread(spec, rewiring, v) && pairs.iter().all(|pair| pair.1 != v);
    if pairs.iter().all(|pair| pair.1 == used && is_unread(pair.0)) && other == family {
        let fields = text::fields_of(spec.scheme, bits_of(&spec.values[first]));
        let (names, verb) =
            (spec.name_values(&replaced(pairs)), if pairs.len() == 1 { "is" } else { "are" });
        return format!(
            "{names} (in {fields}) {verb} never read, and {} is used instead",
            spec.values[used].name
        );
    }
    let distance = |n: usize| {
        Vec::from_iter(
            pairs.iter().filter(|pair| pair.0 == members[n]).map(|&(v, w)| w as isize - v as isize),
        )
    };
    let period = text::period(members.len(), distance);
    let step = index(used) - index(first);
    if pairs.len() > 2
        && (period.is_none() || pairs.len() == members.len())
        && pairs.iter().all(|&(v, w)| spec.values[w].family == other && index(w) - index(v) == step)
    {
        let indices: Vec<_> = pairs.iter().map(|pair| index(pair.0) as usize).collect();
        let shift = if step == 0 {
            String::new()
        } else {
            format!(" {} {}", if step < 0 { '-' } else { '+' }, step.abs())
        };
        return format!(
            "{other}[j{shift}] is used in place of {family}[j], for j in {}",
            text::pattern(&indices, members.len())
        );
    }

    let shown =
        pairs.iter().filter(|pair| period.is_none_or(|period| pair.0 < members[period])).copied();
    let shown: Vec<_> = shown.collect();
    let groups = shown.chunk_by(|a, b| a.1 == b.1).enumerate().map(|(n, group)| {
        let words = if n == 0 { "is used in place of" } else { "in place of" };
        format!("{} {words} {}", spec.values[group[0].1].name, spec.name_values(&replaced(group)))
    });
    let mut sentence = text::abridged(groups.collect(), EXAMPLES + 1, ", ");
    if let Some(period) = period {
        let outputs = text::counted(period * spec.len() / members.len(), spec.noun());
        sentence += &format!(" (likewise in each group of {outputs})");
    }
    sentence
}

/// The same bits of several values, each read from another place.
fn moved(spec: &Spec, bits: Range<usize>, moves: &[Move]) -> String {
    let place = |start: usize| text::place(spec.scheme, start..start + bits.len());
    let values: Vec<_> = moves.iter().map(|moved| moved.v).collect();
    let verb = verb(spec, bits.clone(), &values);
    let subject = format!("{} {verb} read", part(spec, bits.clone(), &values));
    let example = |moved: &Move| {
        format!(
            "{} from {}, not {}",
            spec.values[moved.v].name,
            place(moved.from),
            place(moved.own)
        )
    };
    let [first, rest @ ..] = moves else { return subject };
    if rest.is_empty() {
        return format!("{subject} from {}, not {}", place(first.from), place(first.own));
    }

    let by = first.from as isize - first.own as isize;
    if rest.iter().all(|moved| moved.from as isize - moved.own as isize == by) {
        let distance = match by.unsigned_abs() {
            bits if bits % 8 == 0 => text::counted(bits / 8, "byte"),
            bits => text::counted(bits, "bit"),
        };
        return format!(
            "{subject} {distance} too {} ({})",
            if by < 0 { "early" } else { "late" },
            example(first)
        );
    }
    let steps = |byte: fn(&Move) -> usize| {
        let step = |pair: &[Move]| {
            (byte(&pair[1]) as isize - byte(&pair[0]) as isize, pair[1].v - pair[0].v)
        };
        let is_even = moves.len() > 2
            && moves.windows(2).all(|pair| step(pair) == step(moves) && step(pair).1 == 1);
        usize::try_from(step(moves).0).ok().filter(|_| is_even)
    };
    let how = match (steps(|moved| moved.from / 8), steps(|moved| moved.own / 8)) {
        (Some(stride), own) if own != Some(stride) => {
            format!("at a stride of {}", text::counted(stride, "byte"))
        }
        _ => "from the wrong places".to_owned(),
    };
    format!(
        "{subject} {how} ({})",
        text::abridged(moves.iter().map(example).collect(), EXAMPLES - 1, "; ")
    )
}
