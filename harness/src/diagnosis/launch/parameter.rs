//! The numbers that make up a shape, and conditions on them.

use qconform_reports::terminal::grouped;

use crate::case::{Operand, Shape};
use crate::diagnosis::text;
use crate::job::Item;
use crate::subject::BuiltSubject;

/// One number of a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::diagnosis) enum Parameter {
    Swap(Operand),
    Gap(Operand, usize),
    Offset(Operand),
    Own(usize),
    Ne3,
    Ne2,
    RowBlocks,
    Rows,
    /// The product of the four extents. It can be read, but not set.
    Blocks,
}

impl Parameter {
    /// Those that can be set, the most particular first.
    pub fn all(subject: &BuiltSubject<'_>) -> impl Iterator<Item = Self> + use<> {
        let slack = |operand| {
            (0..4)
                .map(move |d| Self::Gap(operand, d))
                .chain([Self::Offset(operand), Self::Swap(operand)])
        };
        let extents = [
            Self::Own(2),
            Self::Own(1),
            Self::Ne3,
            Self::Ne2,
            Self::Own(0),
            Self::RowBlocks,
            Self::Rows,
        ];
        subject.constraints.operands().into_iter().flat_map(slack).chain(extents)
    }

    fn place(self, shape: &mut Shape) -> &mut usize {
        match self {
            Self::Gap(operand, dimension) => &mut shape.slack_mut(operand).gaps[dimension],
            Self::Swap(operand) => &mut shape.slack_mut(operand).swap,
            Self::Offset(operand) => &mut shape.slack_mut(operand).offset,
            Self::Own(dimension) => &mut shape.own[dimension],
            Self::Ne3 => &mut shape.ne3,
            Self::Ne2 => &mut shape.ne2,
            Self::RowBlocks => &mut shape.row_blocks,
            Self::Rows | Self::Blocks => &mut shape.rows,
        }
    }

    pub fn get(self, mut shape: Shape) -> usize {
        if self == Self::Blocks { shape.blocks() } else { *self.place(&mut shape) }
    }

    /// The nearest shape with this value that the kernel takes.
    pub fn set(self, subject: &BuiltSubject<'_>, mut shape: Shape, value: usize) -> Shape {
        *self.place(&mut shape) = value;
        subject.constraints.legal(shape)
    }

    /// Whether the shape has more of it than the least that the subject takes.
    pub fn is_raised(self, subject: &BuiltSubject<'_>, shape: Shape) -> bool {
        self.get(shape) > self.get(self.set(subject, shape, 0))
    }

    /// Whether it is room around an operand, which can be zero.
    pub fn is_slack(self) -> bool {
        matches!(self, Self::Gap(..) | Self::Offset(_) | Self::Swap(_))
    }

    /// The value as the user counts it: an offset is in bytes.
    pub fn measure(self, subject: &BuiltSubject<'_>, shape: Shape) -> usize {
        let Self::Offset(operand) = self else { return self.get(shape) };
        let regions = subject.layout(&shape).map(|layout| layout.regions).unwrap_or_default();
        let whole = regions.iter().find(|region| region.item == Item::Operand(operand));
        whole.map_or(self.get(shape) * subject.item_bytes(operand), |region| region.view.offset)
    }

    /// `the number of rows is odd`.
    pub fn words(self, subject: &BuiltSubject<'_>, test: Test) -> String {
        let unit = text::unit(subject.scheme);
        let subject = match self {
            Self::Swap(operand) => return format!("{} is a permuted view", operand.name),
            Self::Gap(operand, d) if test == Test::AtLeast(1) => {
                return format!("{}.nb{d} leaves a gap", operand.name);
            }
            Self::Offset(operand) if matches!(test, Test::AtLeast(1)) => {
                return format!("{}.offset is not 0", operand.name);
            }
            Self::Gap(operand, d) => format!("the gap in {}.nb{d}", operand.name),
            Self::Offset(operand) => format!("{}.offset", operand.name),
            Self::Own(dimension) => {
                let name = subject.constraints.own_extents.map_or("", |own| own.names[dimension]);
                match name.strip_prefix("whether ") {
                    Some(clause) if !test.accepts(1) => return clause.to_owned(),
                    Some(clause) => return format!("it is not so that {clause}"),
                    None => name.to_owned(),
                }
            }
            Self::Ne3 => "ne3".to_owned(),
            Self::Ne2 => "ne2".to_owned(),
            Self::RowBlocks => format!("the number of {unit}s in a row"),
            Self::Rows if !subject.constraints.is_flat() => {
                format!("the number of {}s", subject.constraints.row_noun())
            }
            Self::Rows | Self::Blocks => format!("the number of {unit}s"),
        };
        let bytes = if matches!(self, Self::Offset(_)) { " bytes" } else { "" };
        let number = |value: usize| format!("{}{bytes}", grouped(value as u64));
        match test {
            Test::NoMultiple(2) if bytes.is_empty() => format!("{subject} is odd"),
            Test::NoMultiple(of) => format!("{subject} is not a multiple of {}", number(of)),
            Test::Multiple(of) => format!("{subject} is a multiple of {}", number(of)),
            Test::AtLeast(least) => format!("{subject} is {} or more", number(least)),
            Test::AtMost(most) => format!("{subject} is {} or less", number(most)),
            Test::Between(least, most) => {
                format!("{subject} is from {} to {}", number(least), number(most))
            }
            Test::Exactly(value) => format!("{subject} is {}", number(value)),
            Test::Above(2) if bytes.is_empty() => format!("{subject} is odd and not 1"),
            Test::Above(tile) => {
                format!("{subject} is over {0}, and not a multiple of {0}", number(tile))
            }
        }
    }
}

/// A test of one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::diagnosis) enum Test {
    AtLeast(usize),
    NoMultiple(usize),
    Multiple(usize),
    AtMost(usize),
    /// Over this, and no multiple of it.
    Above(usize),
    Exactly(usize),
    Between(usize, usize),
}

impl Test {
    pub fn accepts(self, value: usize) -> bool {
        match self {
            Self::AtLeast(least) => value >= least,
            Self::NoMultiple(of) => !value.is_multiple_of(of),
            Self::Multiple(of) => value.is_multiple_of(of),
            Self::AtMost(most) => value <= most,
            Self::Above(tile) => value > tile && !value.is_multiple_of(tile),
            Self::Between(least, most) => (least..=most).contains(&value),
            Self::Exactly(exact) => value == exact,
        }
    }

    /// The plainest test that accepts just the values that failed, if some did not.
    pub fn fit(scan: &[(usize, bool)]) -> Option<Self> {
        let side =
            |side| scan.iter().filter(move |(_, failed)| *failed == side).map(|(value, _)| *value);
        let (least, most, passing) = (side(true).min()?, side(true).max()?, side(false).max()?);
        // If only zero passes, the steps in which a value can grow say nothing.
        let threshold = if passing == 0 { 1 } else { least };
        let tiles = 2..=passing.min(1024);
        // An upper bound is believed only if the scan went well past it, and a multiple only if it recurs.
        let bounded = [Self::Exactly(least), Self::AtMost(most), Self::Between(least, most)];
        let mut tests = [Self::AtLeast(threshold)]
            .into_iter()
            .chain(tiles.clone().map(Self::NoMultiple))
            .chain(bounded.into_iter().filter(|_| passing >= 2 * most + 2))
            .chain([Self::Multiple(least.max(2))].into_iter().filter(|_| most > least))
            .chain(tiles.map(Self::Above));
        tests.find(|test| scan.iter().all(|&(value, failed)| test.accepts(value) == failed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fit(values: impl IntoIterator<Item = usize>, fails: fn(usize) -> bool) -> Option<Test> {
        Test::fit(&Vec::from_iter(values.into_iter().map(|value| (value, fails(value)))))
    }

    #[test]
    fn the_plainest_exact_test_is_chosen() {
        assert_eq!(fit(1..200, |n| n % 64 != 0), Some(Test::NoMultiple(64)));
        assert_eq!(fit(1..200, |n| n > 64), Some(Test::AtLeast(65)));
        assert_eq!(fit(1..200, |n| n > 4 && n % 4 != 0), Some(Test::Above(4)));
        assert_eq!(fit((0..9).map(|n| 18 * n), |bytes| bytes % 4 != 0), Some(Test::NoMultiple(4)));
        assert_eq!(fit((0..9).map(|n| 18 * n), |bytes| bytes > 0), Some(Test::AtLeast(1)));
    }

    #[test]
    fn no_test_is_made_up() {
        assert_eq!(fit(1..20, |_| true), None);
        assert_eq!(fit(1..20, |n| [3, 4, 11].contains(&n)), None);
    }
}
