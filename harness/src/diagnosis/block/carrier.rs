//! Repacks that move bytes as floats, and so rewrite those that look like NaNs or subnormals.

use std::ops::Range;

use qconform_reference::{ScaleClass, ScaleFormat};

use super::bench::{Bench, Trial};
use super::spec::Spec;
use crate::diagnosis::finding::Finding;
use crate::diagnosis::text;
use crate::stop::Stop;

const CONFIRMING: usize = 32;

/// A float type, its size, and the class of values that does not survive in it.
#[derive(Clone, Copy)]
struct Carrier(ScaleFormat, usize, ScaleClass);

/// `when` and `how`, if the wrong bytes are just those that a float would lose.
pub(super) fn findings(
    bench: &mut Bench<'_, '_>,
    survey: &[Trial],
) -> Result<Option<Vec<Finding>>, Stop> {
    let spec = bench.spec;
    for (format, size) in [(ScaleFormat::F16, 2), (ScaleFormat::F32, 4)] {
        for (class, name) in [(ScaleClass::Undefined, "NaN"), (ScaleClass::Subnormal, "subnormal")]
        {
            let carrier = Carrier(format, size, class);
            if carrier.covers(spec, survey) && carrier.is_confirmed(bench)? {
                let wrong = survey.iter().flat_map(Trial::wrong).map(|at| 8 * at);
                let (fields, format) = (text::fields_of(spec.scheme, wrong), format.name());
                return Ok(Some(vec![
                    Finding::When(format!(
                        "only where {size} bytes of {fields} read as an {format} {name}"
                    )),
                    Finding::How(format!(
                        "those are what a copy as {format} can rewrite; copy bytes as integers"
                    )),
                ]));
            }
        }
    }
    Ok(None)
}

impl Carrier {
    /// The bytes that would travel with byte `at`.
    fn unit(self, spec: &Spec, at: usize) -> Range<usize> {
        let start = at - text::field_of(spec.scheme, at).1 % self.1;
        start..spec.scheme.block_bytes.min(start + self.1)
    }

    fn is_fragile(self, bytes: &[u8]) -> bool {
        self.0.class(word(bytes)) == self.2
    }

    /// Whether every wrong byte lies in a fragile unit.
    fn covers(self, spec: &Spec, trials: &[Trial]) -> bool {
        trials
            .iter()
            .all(|trial| trial.wrong().all(|at| self.is_fragile(&trial.block[self.unit(spec, at)])))
    }

    /// Makes half the units of fresh blocks fragile. Those must fail, and no others.
    fn is_confirmed(self, bench: &mut Bench<'_, '_>) -> Result<bool, Stop> {
        let spec = bench.spec;
        let exponent: u32 = if self.1 == 2 { 0x7c00 } else { 0x7f80_0000 };
        let mut blocks = bench.fresh(CONFIRMING);
        for block in &mut blocks {
            for unit in (0..block.len())
                .map(|at| (at, self.unit(spec, at)))
                .filter(|(at, unit)| *at == unit.start)
            {
                let bytes = &mut block[unit.1];
                if bench.rng.below(2) == 0 {
                    let raw = word(bytes) & !exponent
                        | if self.2 == ScaleClass::Undefined { exponent } else { 0 };
                    bytes.copy_from_slice(&raw.to_le_bytes()[..bytes.len()]);
                }
            }
        }
        let trials = bench.trials(blocks, &bench.everywhere())?;
        let failed = trials.iter().filter(|trial| trial.wrong().next().is_some()).count();
        Ok(self.covers(spec, &trials) && 8 * failed >= CONFIRMING)
    }
}

fn word(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
}
