//! Stored values that are fetched from the right bits, but taken for the wrong number.
//!
//! An output is linear in the number of each value that it depends on. So a wrong output says which
//! number the kernel would have had to use, and a rule for that number can be held against all.

use std::collections::BTreeMap;

use qconform_reference::{Role, ScaleFormat, Value};

use super::bench::Point;
use super::condition::stored;
use super::spec::Spec;
use crate::diagnosis::text;

/// A way to misread a value's bits, and the words for it.
type Rule<'a> = (Box<dyn Fn(u32) -> f64 + 'a>, String);

/// One output, as `slope * number + rest`.
struct Line<'a> {
    point: Point<'a>,
    raw: u32,
    slope: f64,
    rest: f64,
}

/// The outputs, seen as functions of one family's members.
pub(super) struct Lines<'a> {
    spec: &'a Spec,
    value: &'a Value,
    lines: Vec<Line<'a>>,
    /// The members that are concerned, as a sentence's subject.
    subject: String,
}

impl<'a> Lines<'a> {
    /// `None` if the family's members do not each stand for one number.
    pub fn of(spec: &'a Spec, family: &str, points: &[Point<'a>]) -> Option<Self> {
        let first = spec.member(family, points.first()?.at)?;
        let value = &spec.values[first];
        let is_number = matches!(value.role, Role::Scale(_) | Role::SubScale)
            || value.width() == 1
            || spec.fed_by(first).len() == 1;
        if !is_number || spec.yields_bytes() {
            return None;
        }
        let ends = match value.scale_format() {
            Some(_) => [1.0, 2.0].map(|number| raw_of(value, number)),
            None => [Some(0), Some(1)],
        };
        let ends = [ends[0]?, ends[1]?];
        let line = |&point: &Point<'a>| {
            let v = spec.member(family, point.at)?;
            let (mut slope, mut rest) = (0.0, 0.0);
            let raw = spec.values[v].get(point.block);
            for (_, mut term) in
                spec.terms(point.block).into_iter().filter(|(zeroed, _)| *zeroed != Some(v))
            {
                let [low, high] = ends.map(|end| {
                    spec.values[v].set(&mut term, end);
                    spec.exact(&term, point.at)
                });
                let own = (high - low) / (value.number(ends[1]) - value.number(ends[0]));
                (slope, rest) = (slope + own, rest + low - own * value.number(ends[0]));
            }
            let others =
                spec.terms(point.block).into_iter().filter(|(zeroed, _)| *zeroed == Some(v));
            rest += others.map(|(_, term)| spec.exact(&term, point.at)).sum::<f64>();
            Some(Line { point, raw, slope, rest })
        };
        let subject =
            if value.index.is_some() { format!("the {family}") } else { family.to_owned() };
        Some(Self { spec, value, lines: points.iter().map(line).collect::<Option<_>>()?, subject })
    }

    /// A well-known misreading. It speaks of all values, so the outputs must be a fair sample.
    pub fn rule(&self) -> Option<String> {
        self.first_followed(self.rules())
    }

    /// What becomes of the values in these outputs, which may all meet some condition.
    pub fn fate(&self) -> Option<String> {
        let value = self.value;
        let mut rules: Vec<Rule<'a>> = vec![
            (Box::new(|_| 0.0), "is read as zero".to_owned()),
            (Box::new(move |raw| -value.number(raw)), "counts with the wrong sign".to_owned()),
            (Box::new(|_| 1.0), "is left out of the product".to_owned()),
        ];
        if value.scale_format() == Some(ScaleFormat::F16) {
            let normal = move |raw: u32| {
                value.number(raw & !0x7c00 | 0x3c00) * f64::from(1_u32 << (raw >> 10 & 31))
                    / 32768.0
            };
            rules.push((Box::new(normal), "is given the leading 1 of a normal number".to_owned()));
        }
        self.first_followed(rules)
    }

    /// An offset or a factor, taken from two outputs, that gives all the others.
    pub fn fitted(&self) -> Option<String> {
        self.first_followed(self.fits())
    }

    fn first_followed(&self, rules: Vec<Rule<'a>>) -> Option<String> {
        let found = rules.into_iter().find(|(read, _)| self.follows(read))?;
        Some(format!("cause: {} {}", self.subject, found.1))
    }

    /// The numbers that the kernel takes, if they follow from the value's bits alone.
    pub fn table(&self) -> Option<String> {
        let mut table = BTreeMap::new();
        let mut repeats = 0;
        for (raw, number) in self.implied() {
            repeats += usize::from(table.contains_key(&raw));
            table.entry(raw).or_insert(number);
        }
        let read = |raw| table.get(&raw).copied().unwrap_or(self.value.number(raw));
        // Only a number that turns up again, under other factors, has been put to the test.
        let tested = repeats >= 4.max(table.len()) && self.follows(&read);
        let entries = table.iter().map(|(&raw, &number)| match number.is_finite() {
            true => format!("{} is taken for {}", stored(self.value, raw), text::number(number)),
            false => format!("{} is taken for infinity or NaN", stored(self.value, raw)),
        });
        tested.then(|| {
            format!("cause: {} {}", self.subject, text::abridged(entries.collect(), 3, "; "))
        })
    }

    /// For each wrong output, the value's bits and the number that would give that output.
    fn implied(&self) -> impl Iterator<Item = (u32, f64)> + Clone {
        let telling = self.lines.iter().filter(|line| line.point.is_wrong && line.slope != 0.0);
        telling.map(|line| {
            (line.raw, (self.spec.number(line.point.actual) - line.rest) / line.slope + 0.0)
        })
    }

    fn follows(&self, read: &dyn Fn(u32) -> f64) -> bool {
        self.lines.iter().all(|line| {
            self.spec.agrees(
                line.slope * read(line.raw) + line.rest,
                line.rest.abs(),
                line.point.actual,
            )
        })
    }

    fn rules(&self) -> Vec<Rule<'a>> {
        let value = self.value;
        let (width, right) = (value.width() as u32, move |raw| value.number(raw));
        let mut rules: Vec<Rule<'a>> = Vec::new();
        let mut add =
            |read: Box<dyn Fn(u32) -> f64 + 'a>, words: &str| rules.push((read, words.to_owned()));
        add(Box::new(move |raw| right(raw).abs()), "loses its sign");
        if let Some(format) = value.scale_format() {
            add(Box::new(f64::from), "is converted as an integer, not reinterpreted as a float");
            for other in [ScaleFormat::F16, ScaleFormat::Bf16].into_iter().filter(|_| width == 16) {
                let words = format!("is read as {}, not as {}", other.name(), format.name());
                add(Box::new(move |raw| other.number(raw)), &words);
            }
        } else {
            let top = (1_u32 << (width - 1)) + 1;
            let words = match right(top) - f64::from(top) {
                offset if offset == right(0) && offset < 0.0 => {
                    format!("is used as stored: {} is not subtracted", -offset)
                }
                offset if offset == -(2.0_f64.powi(width as i32)) => {
                    "is read as unsigned; it is signed".to_owned()
                }
                _ => "is used as stored, and not as the number that it stands for".to_owned(),
            };
            add(Box::new(f64::from), &words);
            let signed = move |raw: u32| f64::from((raw << (32 - width)) as i32 >> (32 - width));
            add(Box::new(signed), "is read as a signed number, in two's complement");
            for bits in [8, 16, 32] {
                let wrapped = move |raw| right(raw).rem_euclid(2.0_f64.powi(bits));
                add(
                    Box::new(wrapped),
                    &format!(
                        "wraps around where it should be negative, as an unsigned {bits}-bit number does"
                    ),
                );
            }
        }
        rules
    }

    fn fits(&self) -> Vec<Rule<'a>> {
        let value = self.value;
        let right = move |raw| value.number(raw);
        let mut rules: Vec<Rule<'a>> = Vec::new();
        let mut add =
            |read: Box<dyn Fn(u32) -> f64 + 'a>, words: &str| rules.push((read, words.to_owned()));
        let mut implied = self
            .implied()
            .map(|(raw, taken)| (right(raw), taken))
            .filter(|(_, taken)| taken.is_finite());
        let Some((number, taken)) = implied.next() else { return rules };
        // A narrow output blurs each single estimate, so the whole number in their middle comes first.
        let mut shifts = Vec::from_iter(implied.clone().map(|(number, taken)| taken - number));
        shifts.sort_by(f64::total_cmp);
        let whole = shifts.get(shifts.len() / 2).map(|shift| shift.round());
        for shift in whole.filter(|&whole| whole != 0.0).into_iter().chain([tidy(taken - number)]) {
            let too = if shift > 0.0 { "large" } else { "small" };
            add(
                Box::new(move |raw| right(raw) + shift),
                &format!("is taken as {} too {too}", text::number(shift.abs())),
            );
        }
        if let Some((other, also)) = implied.find(|(other, _)| *other != number) {
            let factor = tidy((also - taken) / (other - number));
            let (shift, times) = (tidy(taken - factor * number), text::number(factor));
            add(Box::new(move |raw| right(raw) * factor), &format!("counts {times} times"));
            let words =
                format!("is taken as {times} times its number, plus {}", text::number(shift));
            add(Box::new(move |raw| right(raw) * factor + shift), &words);
        }
        rules
    }
}

/// The `cause`, if the outputs all have the codebook entry `raw` and nothing else fails.
pub(super) fn wrong_entry(
    spec: &Spec,
    family: &str,
    raw: u32,
    points: &[Point<'_>],
) -> Option<String> {
    let value = &spec.values[spec.family(family).next()?];
    let gives = |&other: &u32| {
        points.iter().all(|point| {
            let mut block = point.block.to_vec();
            spec.member(family, point.at)
                .iter()
                .for_each(|&v| spec.values[v].set(&mut block, other));
            spec.agrees(spec.exact(&block, point.at), 0.0, point.actual)
        })
    };
    let table = spec.scheme.codebook().filter(|_| value.role == Role::Entry)?;
    Some(match (0..1 << value.width()).find(gives) {
        Some(other) => format!("cause: entry {raw} of {table} is decoded as entry {other}"),
        None => format!("cause: entry {raw} is decoded to other numbers than {table} holds there"),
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
