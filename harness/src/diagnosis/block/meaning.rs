//! Stored values that are fetched from the right bits, but taken for the wrong number.
//!
//! An output is linear in the number of each value that it depends on. So a wrong output says which
//! number the subject would have had to use, and a rule for that number predicts all other outputs.

use std::collections::BTreeMap;

use qconform_reference::{Role, ScaleFormat, Value};

use super::bench::Point;
use super::condition::stored;
use super::guess::Guess;
use super::spec::Spec;
use crate::diagnosis::models::Prediction;
use crate::diagnosis::text;

/// A family whose members each stand for one number.
#[derive(Clone, Copy)]
pub(super) struct Numbers<'a> {
    spec: &'a Spec,
    value: &'a Value,
    /// The bits of two numbers, from which the line is found.
    ends: [u32; 2],
}

/// One output, as `slope * number + rest`.
struct Line {
    raw: u32,
    slope: f64,
    rest: f64,
}

impl<'a> Numbers<'a> {
    pub fn of(spec: &'a Spec, family: &str) -> Option<Self> {
        let first = spec.family(family).next()?;
        let value = &spec.values[first];
        let is_number = matches!(value.role, Role::Scale(_) | Role::SubScale)
            || value.width() == 1
            || spec.fed_by(first).len() == 1;
        let ends = match value.scale_format() {
            _ if !is_number || spec.yields_bytes() => return None,
            Some(_) => [raw_of(value, 1.0)?, raw_of(value, 2.0)?],
            None => [0, 1],
        };
        Some(Self { spec, value, ends })
    }

    fn line(self, block: &[u8], at: usize) -> Option<Line> {
        let Self { spec, value, ends } = self;
        let v = spec.member(value.family, at)?;
        let mut line = Line { raw: spec.values[v].get(block), slope: 0.0, rest: 0.0 };
        for (zeroed, mut term) in spec.terms(block) {
            if zeroed == Some(v) {
                line.rest += spec.exact(&term, at);
                continue;
            }
            let [low, high] = ends.map(|end| {
                spec.values[v].set(&mut term, end);
                spec.exact(&term, at)
            });
            let slope = (high - low) / (value.number(ends[1]) - value.number(ends[0]));
            (line.slope, line.rest) =
                (line.slope + slope, line.rest + low - slope * value.number(ends[0]));
        }
        Some(line)
    }

    /// The guess that a member's bits stand for what `read` gives.
    fn taken(self, words: &str, read: impl Fn(u32) -> f64 + 'a) -> Guess<'a> {
        let article = if self.value.index.is_some() { "the " } else { "" };
        Guess::new(format!("{article}{} {words}", self.value.family), move |block, at| {
            match self.line(block, at) {
                Some(Line { raw, slope, rest }) if read(raw) != self.value.number(raw) => {
                    let term = slope * read(raw);
                    Prediction::Is {
                        value: term + rest,
                        size: term.abs()
                            + rest.abs()
                            + (slope * self.value.number(raw)).abs() / 4.0,
                    }
                }
                _ => Prediction::Right,
            }
        })
    }

    /// The well-known misreadings.
    pub fn rules(self) -> Vec<Guess<'a>> {
        let (value, width) = (self.value, self.value.width() as u32);
        let right = move |raw| value.number(raw);
        let mut rules = vec![self.taken("loses its sign", move |raw| right(raw).abs())];
        if let Some(format) = value.scale_format() {
            rules.push(
                self.taken("is converted as an integer, not reinterpreted as a float", f64::from),
            );
            for other in [ScaleFormat::F16, ScaleFormat::Bf16].into_iter().filter(|_| width == 16) {
                rules.push(self.taken(
                    &format!("is read as {}, not as {}", other.name(), format.name()),
                    move |raw| other.number(raw),
                ));
            }
        } else {
            let top = (1_u32 << (width - 1)) + 1;
            let words = match right(top) - f64::from(top) {
                offset if offset == right(0) && offset < 0.0 => {
                    format!("is used as stored, and {} is not subtracted", -offset)
                }
                offset if offset == -(2.0_f64.powi(width as i32)) => {
                    "is read as unsigned, though it is signed".to_owned()
                }
                _ => "is used as stored, and not as the number that it stands for".to_owned(),
            };
            let signed = move |raw: u32| f64::from((raw << (32 - width)) as i32 >> (32 - width));
            rules.extend([
                self.taken(&words, f64::from),
                self.taken("is read as a signed number, in two's complement", signed),
            ]);
            for bits in [8, 16, 32] {
                let words = format!(
                    "wraps around where it should be negative, as an unsigned {bits}-bit number does"
                );
                rules
                    .push(self.taken(&words, move |raw| right(raw).rem_euclid(2.0_f64.powi(bits))));
            }
        }
        rules = rules.into_iter().map(Guess::general).collect();
        rules.extend([
            self.taken("is read as zero", |_| 0.0),
            self.taken("counts with the wrong sign", move |raw| -right(raw)),
            self.taken("is left out of the product", |_| 1.0),
        ]);
        if value.scale_format() == Some(ScaleFormat::F16) {
            let normal = move |raw: u32| {
                right(raw & !0x7c00 | 0x3c00) * f64::from(1_u32 << (raw >> 10 & 31)) / 32768.0
            };
            rules.push(self.taken("is always given the leading 1 of a normal number", normal));
        }
        rules
    }

    /// For each wrong output, the value's bits and the number that would give that output.
    fn implied(self, points: &[Point<'_>]) -> Vec<(u32, f64)> {
        let implied = |point: &Point<'_>| {
            let line = self
                .line(point.block, point.at)
                .filter(|line| point.is_wrong && line.slope != 0.0)?;
            Some((line.raw, (self.spec.number(point.actual) - line.rest) / line.slope + 0.0))
        };
        points.iter().filter_map(implied).collect()
    }

    /// An offset, a factor or a limit, taken from a few outputs.
    pub fn fitted(self, points: &[Point<'_>]) -> Vec<Guess<'a>> {
        let right = move |raw| self.value.number(raw);
        let mut implied = Vec::from_iter(
            self.implied(points).into_iter().map(|(raw, taken)| (right(raw), taken)),
        );
        implied.retain(|(_, taken)| taken.is_finite());
        let (mut rules, Some(&(number, taken))) = (Vec::new(), implied.first()) else {
            return Vec::new();
        };
        // A narrow output blurs each single estimate, so the whole number in their middle comes first.
        let mut shifts = Vec::from_iter(implied.iter().map(|(number, taken)| taken - number));
        shifts.sort_by(f64::total_cmp);
        for shift in [shifts[shifts.len() / 2].round(), tidy(taken - number)]
            .into_iter()
            .filter(|shift| *shift != 0.0)
        {
            let words = format!(
                "is taken as {} too {}",
                text::number(shift.abs()),
                if shift > 0.0 { "large" } else { "small" }
            );
            rules.push(self.taken(&words, move |raw| right(raw) + shift));
        }
        if let Some((other, also)) = implied.iter().find(|(other, _)| *other != number) {
            let factor = tidy((also - taken) / (other - number));
            let (shift, times, limit) =
                (tidy(taken - factor * number), text::number(factor), tidy(taken));
            let (side, clamp): (_, fn(f64, f64) -> f64) =
                if limit < number { ("most", f64::min) } else { ("least", f64::max) };
            rules.extend([
                self.taken(
                    &format!("is clamped to at {side} {}", text::number(limit)),
                    move |raw| clamp(right(raw), limit),
                ),
                self.taken(&format!("counts {times} times"), move |raw| right(raw) * factor),
                self.taken(
                    &format!("is taken as {times} times its number, plus {}", text::number(shift)),
                    move |raw| right(raw) * factor + shift,
                ),
            ]);
        }
        rules
    }

    /// The numbers that the subject takes, if there are at most this many.
    pub fn table(self, points: &[Point<'_>], most: usize) -> Option<Guess<'a>> {
        let table = BTreeMap::from_iter(
            self.implied(points).into_iter().rev().map(|(raw, number)| (raw, tidy(number))),
        );
        let entries = table.iter().map(|(&raw, &number)| match number.is_finite() {
            true => format!("{} is taken for {}", stored(self.value, raw), text::number(number)),
            false => format!("{} is taken for infinity or NaN", stored(self.value, raw)),
        });
        let words = text::abridged(entries.collect(), 3, ", ");
        (1..=most).contains(&table.len()).then(|| {
            self.taken(&words, move |raw| {
                table.get(&raw).copied().unwrap_or(self.value.number(raw))
            })
        })
    }
}

/// The guesses that the codebook entry `raw` is decoded as another.
pub(super) fn other_entries<'a>(
    spec: &'a Spec,
    family: &'a str,
    raw: u32,
) -> impl Iterator<Item = Guess<'a>> {
    let value = spec
        .family(family)
        .next()
        .map(|v| &spec.values[v])
        .filter(|value| value.role == Role::Entry);
    let others = value
        .zip(spec.scheme.codebook())
        .into_iter()
        .flat_map(|(value, table)| (0..1 << value.width()).map(move |other| (table, other)));
    others.map(move |(table, other)| {
        Guess::rewriting(
            spec,
            format!("entry {raw} of {table} is decoded as entry {other}"),
            move |block, at| {
                let value = &spec.values[spec.member(family, at)?];
                value.set(block, if value.get(block) == raw { other } else { value.get(block) });
                Some(())
            },
        )
    })
}

/// The bits with which a value stands for `number`.
pub(super) fn raw_of(value: &Value, number: f64) -> Option<u32> {
    let shift = value.width().saturating_sub(11);
    let mut raws = (0..1_u32 << (value.width() - shift)).map(|top| top << shift).chain([1]);
    raws.find(|&raw| value.number(raw) == number)
}

/// Takes the noise of a division out of a number that is meant to be short.
fn tidy(number: f64) -> f64 {
    let short = (number * 1024.0).round() / 1024.0;
    if (short - number).abs() < 1e-4 * number.abs().min(1.0) { short } else { number }
}
