//! Experiments on single blocks: fresh blocks go in, and judged outputs come out.

use qconform_reference::ScaleClass;
use qconform_vectors::{Suite, make_f16_exact, varied};

use super::spec::{Mark, Spec};
use crate::diagnosis::SEED;
use crate::diagnosis::experiments::Experiments;
use crate::rng::Rng;
use crate::stop::Stop;

/// A block, and what the kernel made of it.
#[derive(Clone)]
pub(in crate::diagnosis) struct Trial {
    pub block: Vec<u8>,
    /// One for each output, like `marks`.
    pub actual: Vec<u32>,
    pub marks: Vec<Mark>,
}

impl Trial {
    /// The positions of its wrong outputs.
    pub fn wrong(&self) -> impl Iterator<Item = usize> {
        (0..self.marks.len()).filter(|&i| self.marks[i] == Mark::Wrong)
    }
}

/// One judged output of a trial.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    pub block: &'a [u8],
    pub at: usize,
    pub actual: u32,
    pub is_wrong: bool,
}

/// The judged outputs at `positions`, the wrong ones first, since they refute most guesses.
pub(super) fn points<'a>(trials: &'a [Trial], positions: &[usize]) -> Vec<Point<'a>> {
    let mut points = Vec::new();
    for mark in [Mark::Wrong, Mark::Right] {
        for Trial { block, actual, marks } in trials {
            let marked = positions.iter().filter(|&&at| marks[at] == mark);
            points.extend(marked.map(|&at| Point {
                block,
                at,
                actual: actual[at],
                is_wrong: mark == Mark::Wrong,
            }));
        }
    }
    points
}

/// A kernel with its reference, and a supply of blocks that no experiment has used yet.
pub(in crate::diagnosis) struct Bench<'a, 's> {
    pub spec: &'a Spec,
    pub experiments: &'a mut Experiments<'s>,
    pub rng: Rng,
    supply: Suite,
    drawn: u64,
}

impl<'a, 's> Bench<'a, 's> {
    pub fn new(spec: &'a Spec, experiments: &'a mut Experiments<'s>) -> Self {
        Self {
            spec,
            experiments,
            rng: Rng::new(SEED, "blocks", 0),
            supply: varied(spec.scheme, SEED),
            drawn: 0,
        }
    }

    /// Random payloads under moderate scales.
    pub fn fresh(&mut self, count: usize) -> Vec<Vec<u8>> {
        let scheme = self.spec.scheme;
        let mut blocks = vec![0; count * scheme.block_bytes];
        self.supply.fill(self.drawn, &mut blocks);
        self.drawn += count as u64;
        if self.spec.f16_precision {
            make_f16_exact(scheme, &mut blocks);
        }
        blocks.chunks(scheme.block_bytes).map(<[u8]>::to_vec).collect()
    }

    /// Random payloads under scales of any size, in which a claim about all blocks is tested.
    pub fn wild(&mut self, count: usize) -> Vec<Vec<u8>> {
        let mut blocks = self.fresh(count);
        for value in self.spec.scheme.values().iter().filter(|value| value.width() <= 16) {
            let Some(format) = value.scale_format() else { continue };
            for block in &mut blocks {
                let raw = self.rng.below(1 << value.width()) as u32;
                if format.class(raw) != ScaleClass::Undefined {
                    value.set(block, raw);
                }
            }
        }
        blocks
    }

    /// Every position of a block.
    pub fn everywhere(&self) -> Vec<usize> {
        (0..self.spec.len()).collect()
    }

    /// Decodes the blocks, and judges the outputs at `positions`.
    pub fn trials(
        &mut self,
        blocks: Vec<Vec<u8>>,
        positions: &[usize],
    ) -> Result<Vec<Trial>, Stop> {
        let spec = self.spec;
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let outputs = self.experiments.decode(&blocks, positions)?;
        let judged =
            blocks.into_iter().zip(outputs.chunks(positions.len())).map(|(block, outputs)| {
                let (mut actual, mut marks) =
                    (vec![0; spec.len()], vec![Mark::Unjudged; spec.len()]);
                let is_taken = spec.takes(&block);
                for (&at, &bits) in positions.iter().zip(outputs) {
                    actual[at] = bits;
                    if is_taken {
                        marks[at] = spec.mark(&block, at, bits);
                    }
                }
                Trial { block, actual, marks }
            });
        Ok(judged.collect())
    }
}
