//! Whether a result would give away a kernel that misread one bit of a stored value.

use super::Part;
use super::quantity::Quantity;
use crate::value::Reading;
use crate::{Deviations, Finding, Output, ScaleClass, Scheme, Value};

/// Whether element `i` of `block` would be judged wrong for some misread bit of the value at
/// `place` in [`Scheme::values`].
///
/// A misreading that makes a scale undefined is left out: a zero code hides its scale, even though
/// NaN times zero would show.
#[inline]
pub fn element_shows(
    scheme: &Scheme,
    block: &[u8],
    i: usize,
    place: usize,
    output: Output,
) -> bool {
    let (right, value) = (Quantity::element(scheme, block, i, output), &scheme.values()[place]);
    // Most patterns are a scale's, whose sign bit negates its term: scale 0 leads the first term.
    if let Some(format) = value.scale_format().filter(|format| format.is_signed()) {
        if right.is_far_from(right.with_negated(place), output) {
            return right.is_judged(output);
        }
        // A zero code or sub-scale hides the scale, whatever it is read as.
        if right.lacks_term(place) && format.class(value.get(block)) != ScaleClass::Zero {
            return false;
        }
    }
    shows(&right, block, value, output, |misread| Quantity::element(scheme, misread, i, output))
}

/// As [`element_shows`], for either part of the group that holds element `i`.
///
/// # Panics
///
/// If the scheme has no [`group_len`](Scheme::group_len).
pub fn group_shows(scheme: &Scheme, block: &[u8], i: usize, place: usize, output: Output) -> bool {
    let value = &scheme.values()[place];
    [Part::Scale, Part::Min].into_iter().any(|part| {
        let right = Quantity::part(scheme, block, i, part);
        shows(&right, block, value, output, |misread| Quantity::part(scheme, misread, i, part))
    })
}

#[inline(always)]
fn shows(
    right: &Quantity,
    block: &[u8],
    value: &Value,
    output: Output,
    compute: impl Fn(Misread) -> Quantity,
) -> bool {
    if !right.is_judged(output) {
        return false;
    }
    let is_undefined = |flip| {
        let class = value.scale_format().map(|format| format.class(value.get(block) ^ flip));
        class == Some(ScaleClass::Undefined)
    };
    // The highest bits make the largest errors, so the first try nearly always settles it.
    (0..value.width()).rev().map(|bit| 1 << bit).filter(|&flip| !is_undefined(flip)).any(|flip| {
        let wrong = compute(Misread { block, first_bit: value.bits[0].start, flip });
        right.is_far_from(wrong.exact(), output)
            || right.judge(output, wrong.expected(output), Deviations::ALL) == Finding::Wrong
    })
}

/// A block in which the bits `flip` of one value are read inverted.
#[derive(Clone, Copy)]
struct Misread<'a> {
    block: &'a [u8],
    /// Names the value, since no two share a bit.
    first_bit: usize,
    flip: u32,
}

impl Reading for Misread<'_> {
    #[inline(always)]
    fn raw(self, value: &Value) -> u32 {
        value.get(self.block) ^ if value.bits[0].start == self.first_bit { self.flip } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Noise;
    use crate::{judge, schemes};

    #[test]
    fn a_misreading_shows_just_where_a_changed_block_is_judged_wrong() {
        let mut noise = Noise::new();
        let mut answers = [0; 2];
        for (&scheme, _) in schemes().iter().flat_map(|scheme| (0..400).map(move |n| (scheme, n))) {
            let mut block = noise.bytes(scheme.block_bytes);
            // Sparse bits give the zeros and subnormals that hide things.
            let sparse = noise.bytes(scheme.block_bytes);
            block.iter_mut().zip(sparse).for_each(|(byte, mask)| *byte &= mask);
            let i = usize::from(noise.bytes(1)[0]) % scheme.block_len;
            for &place in scheme.depends(i).iter().filter(|_| scheme.is_judged(&block)) {
                let value = &scheme.values()[place];
                let change = |bit: usize| {
                    let mut changed = block.clone();
                    value.set(&mut changed, value.get(&block) ^ 1_u32 << bit);
                    scheme.is_judged(&changed).then_some(changed)
                };
                let changed: Vec<_> = (0..value.width()).filter_map(change).collect();
                for output in Output::ALL {
                    let slowly = changed.iter().any(|changed| {
                        let actual = judge::expected(scheme, changed, i, output);
                        judge::element(scheme, &block, i, output, actual) == Finding::Wrong
                    });
                    let found = element_shows(scheme, &block, i, place, output);
                    assert_eq!(found, slowly, "{scheme} {} {output:?} {block:x?}", value.name);
                    answers[usize::from(found)] += 1;
                }
            }
        }
        assert!(answers.iter().all(|&count| count > 100), "{answers:?}");
    }
}
