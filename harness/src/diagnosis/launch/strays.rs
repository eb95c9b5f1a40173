//! Writes outside the output: how far they overrun, in the kernel's own units.

use super::places::shape_words;
use super::shapes::Shapes;
use crate::case::Shape;
use crate::diagnosis::text::{self, counted};
use crate::op::Yields;
use crate::stop::Stop;
use crate::subject::{Side, Stray};

/// One stray write, measured.
struct Overrun {
    stray: Stray,
    /// Invocations that the grid has only because it was rounded up.
    surplus: usize,
    /// How many invocations' shares of the output the write reaches over.
    shares: usize,
    /// The same as rows, blocks or bytes.
    words: String,
}

/// How far the stray writes reach, in the smallest shape that has them.
pub(super) fn reach(
    shapes: &mut Shapes<'_, '_>,
    smallest: Shape,
    enlarged: Shape,
) -> Result<Option<String>, Stop> {
    let (Some(small), Some(large)) = (overrun(shapes, smallest)?, overrun(shapes, enlarged)?)
    else {
        return Ok(None);
    };
    let subject = shapes.experiments.subject;
    let (item, words) = (&small.stray.item, &small.words);
    let with = format!("with {}", shape_words(subject, &shapes.case(smallest)?));
    let both = |test: fn(&Overrun) -> bool| {
        [&small, &large]
            .into_iter()
            .all(|overrun| overrun.stray.side == Side::Behind && test(overrun))
    };
    Ok(Some(match small.stray.side {
        Side::Behind if both(|overrun| overrun.shares == overrun.surplus) => format!(
            "{with}, the kernel writes {words} past the end of {item}; here and in a larger shape, that is just the share of \
             the surplus invocations that whole groups of {} add: look for a missing bounds check",
            subject.characteristics.workgroup
        ),
        Side::Behind if both(|overrun| overrun.shares == 1 && overrun.surplus > 0) => format!(
            "{with}, the kernel writes {words} past the end of {item}; here and in a larger shape, that is the share of \
             one invocation: look for a bounds check that is off by one"
        ),
        Side::Behind => format!("{with}, the kernel writes up to {words} past the end of {item}"),
        Side::Before => {
            format!("{with}, the kernel writes up to {words} before the start of {item}")
        }
        Side::Between => {
            format!("{with}, the kernel writes into the gaps that the strides of {item} leave")
        }
        Side::Inside => format!("the kernel writes to its input {item}"),
    }))
}

fn overrun(shapes: &mut Shapes<'_, '_>, shape: Shape) -> Result<Option<Overrun>, Stop> {
    let subject = shapes.experiments.subject;
    let Some(stray) = shapes.launch(shape)?.1.strays.into_iter().next() else { return Ok(None) };
    let layout = subject.layout(&shape)?;
    let Some(region) =
        layout.regions.iter().find(|region| region.item.label(subject.scheme) == stray.item)
    else {
        return Ok(None);
    };
    let (dense, wanted) = (region.view.dense_bytes(), layout.dispatch.wanted as usize);
    // The last few bytes written can happen to equal the poison.
    let whole = |unit: usize| {
        Some(stray.bytes.end.div_ceil(unit.max(1)))
            .filter(|count| count * unit < stray.bytes.end + unit.min(3))
    };
    let blocks = subject.decoded_elements(&shape) / subject.scheme.block_len;
    let row = (dense * shape.row_blocks / blocks, "row");
    let units = (!subject.ignores_rows())
        .then_some(row)
        .into_iter()
        .chain([(dense / blocks, text::unit(subject.scheme))]);
    let counts = units
        .filter(|_| region.item.is_output() && subject.yields() != Yields::Means)
        .find_map(|(unit, noun)| {
            Some(format!(
                "{} ({})",
                counted(whole(unit)?, noun),
                counted(whole(unit)? * unit, "byte")
            ))
        });
    Ok(Some(Overrun {
        surplus: layout.dispatch.threads.iter().product::<u64>() as usize - wanted,
        shares: whole(dense / wanted).filter(|_| region.item.is_output()).unwrap_or(usize::MAX),
        words: counts.unwrap_or_else(|| counted(stray.bytes.end, "byte")),
        stray,
    }))
}
