//! Shrinks a failing shape, and finds which of its numbers the failure needs.

use std::collections::BTreeMap;

use super::observe::Launches;
use super::parameter::{Parameter, Test};
use crate::case::{Case, SLOTS, Shape, Slack};
use crate::diagnosis::experiments::{Experiments, Seen};
use crate::op::{Capacity, Recipe, Stage, Yields};
use crate::stop::Stop;
use crate::subject::Poison;

/// Counts that a parameter is set to, to see which fail.
const SCAN: [usize; 24] =
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 32, 33, 48, 64, 65, 96, 128, 192, 256, 512];
/// The same, where each launch starts a program.
const SHORT_SCAN: [usize; 8] = [1, 2, 3, 4, 5, 8, 64, 256];
/// How many other draws of its values a shape at a threshold gets.
const OTHER_DRAWS: u64 = 8;
/// Shapes of more elements than this are launched as rarely as can be.
pub(super) const LARGE: usize = 1 << 18;

/// Which failure is being followed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::diagnosis) enum Symptom {
    WrongOutput,
    /// An output that keeps its poison.
    Unwritten,
    StrayWrite,
}

/// Launches of varied blocks in one shape after another.
pub(in crate::diagnosis) struct Shapes<'a, 'b> {
    pub experiments: &'b mut Experiments<'a>,
    symptom: Symptom,
    pub recipe: Recipe,
    /// Whether each shape so far has failed, with the number of outputs before the first wrong one.
    tried: BTreeMap<Shape, Option<usize>>,
}

impl<'a, 'b> Shapes<'a, 'b> {
    pub fn new(experiments: &'b mut Experiments<'a>, symptom: Symptom, recipe: Recipe) -> Self {
        Self { experiments, symptom, recipe, tried: BTreeMap::new() }
    }

    pub fn case(&self, shape: Shape) -> Result<Case, Stop> {
        self.experiments.case(shape, self.recipe.clone(), 0)
    }

    pub fn launch(&mut self, shape: Shape) -> Result<(Case, Seen), Stop> {
        let case = self.case(shape)?;
        let seen = self.experiments.run(&case, Poison::Nan)?;
        Ok((case, seen))
    }

    /// Launches a shape with its usual values, and then with others.
    pub fn launch_two_draws(&mut self, shape: Shape) -> Result<Launches, Stop> {
        let first = self.launch(shape)?;
        let case = self.experiments.case(shape, self.recipe.clone(), 1)?;
        let seen = self.experiments.run(&case, Poison::Nan)?;
        Ok([first, (case, seen)])
    }

    pub fn is_large(&self, shape: Shape) -> bool {
        self.experiments.subject.elements(&shape) > LARGE
    }

    /// Whether the shape shows the symptom; `None` if the device cannot take it.
    pub fn fails(&mut self, shape: Shape) -> Result<Option<bool>, Stop> {
        if !self.tried.contains_key(&shape) {
            if self.experiments.subject.layout(&shape).is_err() {
                return Ok(None);
            }
            let (case, seen) = self.launch(shape)?;
            if !seen.wrong.is_empty() && self.experiments.subject.is_cut_short(&case)? {
                return Ok(None);
            }
            let first = self.first_symptom(&case, &seen)?;
            self.tried.insert(shape, first);
        }
        Ok(Some(self.tried[&shape].is_some()))
    }

    /// The number of outputs before the first that shows the symptom, if any does.
    fn first_symptom(&self, case: &Case, seen: &Seen) -> Result<Option<usize>, Stop> {
        Ok(match self.symptom {
            Symptom::WrongOutput => seen.wrong.first().map(|wrong| wrong.index),
            Symptom::Unwritten => {
                seen.unwritten(self.experiments.subject, case)?.first().map(|wrong| wrong.index)
            }
            Symptom::StrayWrite => seen.strays.first().map(|_| 0),
        })
    }

    /// Shapes like this one with several of everything, with and without room around the operands. A
    /// condition that holds near a small shape is most likely to fail there.
    fn crowded(&self, shape: Shape) -> [Shape; 2] {
        let [first, second, third] = shape.own;
        let own = [first.max(3), second.max(2), third];
        let several = Shape {
            rows: shape.rows.max(3),
            ne2: shape.ne2.max(2),
            ne3: shape.ne3.max(2),
            own,
            ..shape
        };
        [several, Shape { slack: [Slack::ROOMY; SLOTS], ..several }]
    }

    /// The smallest shape found that fails as `shape` does.
    pub fn shrink(&mut self, mut shape: Shape) -> Result<Shape, Stop> {
        let subject = self.experiments.subject;
        // Rows of one block turn a count of blocks into a count of rows.
        let flat = subject.constraints.legal(Shape {
            row_blocks: 1,
            rows: shape.row_blocks * shape.rows,
            ..shape
        });
        if subject.constraints.is_flat() && self.fails(flat)? == Some(true) {
            shape = flat;
        }
        for parameter in Parameter::all(subject).chain(Parameter::all(subject)) {
            let (mut passing, mut failing) = (None, parameter.get(shape));
            let per_row = if subject.yields() == Yields::Sums {
                1
            } else {
                shape.row_blocks * subject.positions()
            };
            // The first wrong row is a good guess at how many rows it takes.
            let before = self.tried.get(&shape).copied().flatten().unwrap_or(0) / per_row;
            let mut guesses = (usize::from(!parameter.is_slack())..=4).chain([before, before + 1]);
            while failing
                > passing.map_or(usize::from(!parameter.is_slack()), |passing| passing + 1)
            {
                let is_open = |guess: &usize| {
                    *guess < failing && passing.is_none_or(|passing| *guess > passing)
                };
                let value = guesses.find(is_open).unwrap_or(passing.unwrap_or(0).midpoint(failing));
                let smaller = parameter.set(subject, shape, value);
                if self.fails(smaller)? == Some(true) {
                    (shape, failing) = (smaller, value);
                } else {
                    passing = Some(value);
                }
            }
        }
        Ok(shape)
    }

    /// A shape with a few more rows and blocks, in which a pattern has room to show.
    pub fn enlarge(&mut self, mut shape: Shape) -> Result<Shape, Stop> {
        for parameter in self.extents() {
            let larger = parameter.set(self.experiments.subject, shape, parameter.get(shape) + 4);
            if self.fails(larger)? == Some(true) {
                shape = larger;
            }
        }
        Ok(shape)
    }

    /// The shape with twice the batches, where it has several. They bound the operation's own extents.
    pub fn widen(&self, shape: Shape) -> Shape {
        let batches = [Parameter::Ne2, Parameter::Ne3]
            .into_iter()
            .filter(|parameter| parameter.get(shape) > 1);
        batches.fold(shape, |wide, parameter| {
            parameter.set(self.experiments.subject, wide, 2 * parameter.get(shape))
        })
    }

    fn extents(&self) -> Vec<Parameter> {
        let subject = self.experiments.subject;
        let mut parameters = vec![Parameter::Rows];
        parameters.extend((!subject.constraints.is_flat()).then_some(Parameter::RowBlocks));
        parameters.extend(subject.constraints.own_extents.map(|_| Parameter::Own(0)));
        parameters
    }

    /// Whether the shape fails under each of several other draws of its values.
    fn fails_under_others(&mut self, shape: Shape, draws: u64) -> Result<Vec<bool>, Stop> {
        let mut failures = Vec::new();
        for turn in (2..2 + draws)
            .filter(|_| self.experiments.subject.layout(&shape).is_ok())
            .collect::<Vec<_>>()
        {
            let case = self.experiments.case(shape, self.recipe.clone(), turn)?;
            let seen = self.experiments.run(&case, Poison::Nan)?;
            failures.push(self.first_symptom(&case, &seen)?.is_some());
        }
        Ok(failures)
    }

    /// Whether a shape that has passed fails with the inputs of one of the operation's stages.
    fn fails_in_a_stage(&mut self, passing: Option<Shape>) -> Result<bool, Stop> {
        let subject = self.experiments.subject;
        let Some(shape) = passing.filter(|_| !self.experiments.is_slow()) else { return Ok(false) };
        for Stage { case, .. } in subject.op.stages(subject, &self.case(shape)?) {
            let seen = self.experiments.run(&case, Poison::Nan)?;
            if self.first_symptom(&case, &seen)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A fault that needs rare values seems to need many blocks. A real threshold is sharp under any values.
    fn is_sharp(&mut self, parameter: Parameter, smallest: Shape) -> Result<bool, Stop> {
        let (subject, least) = (self.experiments.subject, parameter.get(smallest));
        let [below, at] = [least - 1, least].map(|value| parameter.set(subject, smallest, value));
        let draws =
            if self.is_large(smallest) || self.experiments.is_slow() { 1 } else { OTHER_DRAWS };
        let passes_below = below == at || !self.fails_under_others(below, draws)?.contains(&true);
        Ok(passes_below
            && 2 * self.fails_under_others(at, draws)?.into_iter().filter(|&failed| failed).count()
                as u64
                >= draws)
    }

    /// `when`: the conditions that every failing shape meets, among them the `planned` ones, and
    /// without each of which the smallest and the enlarged shape pass.
    pub fn conditions(
        &mut self,
        smallest: Shape,
        enlarged: Shape,
        planned: &[Shape],
    ) -> Result<Option<String>, Stop> {
        let subject = self.experiments.subject;
        let mut fitted = Vec::new();
        for parameter in Parameter::all(subject) {
            let own = parameter.get(smallest);
            if !parameter.is_raised(subject, smallest) && !self.extents().contains(&parameter) {
                continue;
            }
            let values: &[usize] = match parameter {
                _ if self.is_large(smallest) => &[],
                _ if self.experiments.is_slow() => &SHORT_SCAN,
                Parameter::Swap(_) => &SCAN[..3],
                Parameter::Gap(..) | Parameter::Ne2 | Parameter::Ne3 | Parameter::Own(1..) => {
                    &SCAN[..5]
                }
                Parameter::Offset(_) => &SCAN[..12],
                _ => &SCAN,
            };
            let mut scan = Vec::new();
            for &value in values.iter().chain(&[own.saturating_sub(1), own, own + 1]) {
                let shape = parameter.set(subject, smallest, value);
                if self.is_large(smallest) || !self.is_large(shape) {
                    scan.extend(self.fails(shape)?.map(|failed| (shape, failed)));
                }
            }
            // Where the last failing value is followed by a gap, the end of the failing range lies in there.
            let value = |&(shape, _): &(Shape, bool)| parameter.get(shape);
            let mut low = scan.iter().filter(|(_, failed)| *failed).map(value).max().unwrap_or(own);
            let mut high = scan.iter().map(value).filter(|&value| value > low).min().unwrap_or(low);
            while low + 1 < high {
                let (middle, shape) =
                    (low.midpoint(high), parameter.set(subject, smallest, low.midpoint(high)));
                let failed = self.fails(shape)?;
                scan.extend(failed.map(|failed| (shape, failed)));
                if failed == Some(true) { low = middle } else { high = middle }
            }
            let measured = |parameter: Parameter| {
                Vec::from_iter(
                    scan.iter().map(|&(shape, failed)| (parameter.measure(subject, shape), failed)),
                )
            };
            let Some(test) = Test::fit(&measured(parameter)) else { continue };
            if matches!(test, Test::AtLeast(_))
                && self.extents().contains(&parameter)
                && !self.is_sharp(parameter, smallest)?
            {
                continue;
            }
            if self.fails_in_a_stage(
                scan.iter().rfind(|(_, failed)| !failed).map(|(shape, _)| *shape),
            )? {
                continue;
            }
            let passing =
                scan.iter().filter(|(_, failed)| !failed).map(|(shape, _)| parameter.get(*shape));
            let ends = [passing.clone().min(), passing.max()];
            for value in ends.into_iter().flatten() {
                self.fails(parameter.set(subject, enlarged, value))?;
                if !self.is_large(smallest) {
                    self.fails(parameter.set(subject, self.widen(smallest), value))?;
                    for shape in self
                        .crowded(smallest)
                        .into_iter()
                        .take(if self.experiments.is_slow() { 0 } else { 2 })
                    {
                        self.fails(parameter.set(subject, shape, value))?;
                    }
                }
            }
            let total = Test::fit(&measured(Parameter::Blocks))
                .filter(|_| matches!(parameter, Parameter::Rows | Parameter::RowBlocks));
            fitted.push([Some((parameter, test)), total.map(|test| (Parameter::Blocks, test))]);
        }

        let failed = self.tried.iter().filter(|(_, first)| first.is_some()).map(|(shape, _)| shape);
        let failed: Vec<_> = failed.chain(planned).collect();
        let is_needed = |(parameter, test): &(Parameter, Test)| {
            failed.iter().all(|shape| test.accepts(parameter.measure(subject, **shape)))
        };
        // A condition that some other failing shape does not meet still holds among the neighbours.
        let choose = |choices: [Option<_>; 2]| match choices.into_iter().flatten().find(is_needed) {
            Some(condition) => Some((true, condition)),
            None => choices[0].map(|condition| (false, condition)),
        };
        let mut conditions = Vec::from_iter(fitted.into_iter().filter_map(choose));
        // It takes a few rows for any wrong address to show, which is not worth a mention.
        let is_size = |(_, (parameter, test)): &(bool, (Parameter, Test))| {
            matches!(
                (parameter, test),
                (Parameter::Rows | Parameter::Blocks | Parameter::Own(0), Test::AtLeast(..=4))
            )
        };
        let are_all_sizes = conditions.iter().all(is_size);
        conditions.retain(|condition| !is_size(condition) || (are_all_sizes && condition.0));
        // Of a large shape only the neighbours were tried.
        let is_scanned = !self.is_large(smallest) || subject.constraints.is_flat();
        let [everywhere, nearby] = [true, false].map(|wanted| {
            let chosen =
                conditions.iter().filter(|(is_needed, _)| (*is_needed && is_scanned) == wanted);
            let mut words = Vec::from_iter(
                chosen.map(|(_, (parameter, test))| parameter.words(subject, *test)),
            );
            words.dedup();
            (!words.is_empty()).then(|| format!("only if {}", words.join(" and ")))
        });
        let shape = subject.constraints.words(&smallest);
        let nearby = nearby.map(|words| format!("with {shape}; among its neighbours, {words}"));
        // No search shows that there is no other way to fail.
        let everywhere = everywhere.map(|words| format!("{words}, in the shapes tried"));
        Ok(everywhere
            .into_iter()
            .chain(nearby)
            .reduce(|first, second| format!("{first}; {second}")))
    }
}
