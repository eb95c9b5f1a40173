//! One launch with all its buffers, against which faults are held.

use qconform_reference::{Finding, Output};
use xxhash_rust::xxh3::xxh3_64;

use super::experiments::Experiments;
use super::launch::memory::surroundings;
use crate::case::{Case, Exactness, Holds};
use crate::op::{Capacity, Yields};
use crate::stop::Stop;
use crate::subject::{BuiltSubject, Images, Layout, Region};

pub(super) struct Sample {
    pub case: Case,
    pub images: Images,
    pub output: Vec<u8>,
    /// The output as it was before the launch.
    pub untouched: Vec<u8>,
    /// The output with the reference's value in each wrong place.
    pub corrected: Vec<u8>,
    /// The places of the wrong outputs, rising.
    pub wrong: Vec<usize>,
    pub unjudged: Vec<usize>,
    /// How many outputs there are.
    pub count: usize,
}

impl Sample {
    /// `None` if the driver cut the launch short.
    pub fn of(experiments: &mut Experiments<'_>, mut case: Case) -> Result<Option<Self>, Stop> {
        let subject = experiments.subject;
        let images =
            experiments.edited(&case, |layout, buffers| fill_guards(subject, layout, buffers))?;
        let [untouched, output] = [&images.before, &images.after]
            .map(|buffers| subject.output_of(&images.layout, buffers));
        if subject.op.kept_rows(&case).is_some() {
            // A fault can leave other rows as they were than the right ones.
            case.blocks.clone_from(&untouched);
        }
        case.exactness = subject.op.stricter(subject, &case, &output).unwrap_or(case.exactness);
        let width = subject.output_type().map_or(1, Output::bytes);
        let (mut wrong, mut unjudged, mut corrected) = (Vec::new(), Vec::new(), output.clone());
        subject.compare(&case, &output, |one| {
            if subject.is_wrong(&one) {
                corrected[one.index * width..][..width]
                    .copy_from_slice(&one.expected.to_le_bytes()[..width]);
                wrong.push(one.index);
            } else if one.finding == Finding::Unjudged {
                unjudged.push(one.index);
            }
        });
        if !wrong.is_empty()
            && (subject.is_cut_short(&case)? || experiments.only_rounds(&case, &output)?)
        {
            return Ok(None);
        }
        Ok(Some(Self {
            count: output.len() / width,
            case,
            images,
            output,
            untouched,
            corrected,
            wrong,
            unjudged,
        }))
    }

    pub fn is_wrong(&self, index: usize) -> bool {
        self.wrong.binary_search(&index).is_ok()
    }

    /// Judged outputs from all over the launch: up to `most` wrong ones, and then as many right ones.
    pub fn chosen(&self, most: usize) -> impl Iterator<Item = usize> {
        // An odd step, so that they do not all come from the same few positions.
        let wrong = self.wrong.iter().copied().step_by((self.wrong.len() / most) | 1);
        let others = (0..self.count).step_by((self.count / most) | 1);
        wrong.chain(
            others.filter(|index| {
                !self.is_wrong(*index) && self.unjudged.binary_search(index).is_err()
            }),
        )
    }

    /// Whether its inputs are such that a right subject may round, or narrow them by much.
    pub fn may_round(&self) -> bool {
        self.case.exactness == Exactness::Ordinary
    }
}

/// The output of a launch whose guards are those of a sample.
pub(super) fn output(experiments: &mut Experiments<'_>, case: &Case) -> Result<Vec<u8>, Stop> {
    let subject = experiments.subject;
    let images =
        experiments.edited(case, |layout, buffers| fill_guards(subject, layout, buffers))?;
    Ok(subject.output_of(&images.layout, &images.after))
}

/// NaNs from the guards would leave nothing to go by. Bytes from 0x38 to 0x3f make ordinary numbers,
/// and must vary, or any two addresses in a guard would give the same.
pub(super) fn fill_guards(subject: &BuiltSubject<'_>, layout: &Layout, buffers: &mut [Vec<u8>]) {
    let hash = |at: usize| xxh3_64(&(at as u64).to_le_bytes());
    for region in layout.regions.iter().filter(|region| !region.item.is_written()) {
        let Region { view, buffer, padding, .. } = *region;
        let around = surroundings(layout, region).into_iter().flat_map(|side| side.1).flatten();
        match region.item.operand().map(|operand| subject.spec(operand).holds) {
            // The words before indices vary too, and each must name a row. A quantiser would write there.
            Some(Holds::Indices) if subject.yields() != Yields::Bytes => {
                for at in around.filter(|at| at % subject.index_bytes == 0 && at + 4 <= view.offset)
                {
                    let id = (hash(at) % layout.shape.rows as u64) as u32;
                    buffers[buffer][at..at + 4].copy_from_slice(&id.to_le_bytes());
                }
            }
            Some(holds) if !holds.is_index() => {
                let promised = view.end()..view.end() + padding;
                around
                    .filter(|at| !promised.contains(at))
                    .for_each(|at| buffers[buffer][at] = 0x38 | (hash(at) as u8 & 7));
            }
            _ => {}
        }
    }
}
