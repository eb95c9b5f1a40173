//! Drivers that silently end an invocation's loops after so many iterations.
//!
//! What such a launch leaves proves nothing: an endless loop ends with the right values, and a long
//! one with wrong values. So a launch that was cut short is never judged.

use super::case::Case;
use super::guards::Poison;
use super::layout::Layout;
use super::rig::{Rig, Stop};
use super::shape::Shape;
use crate::backend::{Failure, LoopWitness};
use crate::input_error::InputError;

/// Loop iterations that a kernel is expected to spend on one element, at most.
const ITERATIONS_PER_ELEMENT: u64 = 7;
/// An invocation that spends this many on each element of its whole workgroup may never end.
const SUSPICIOUS_ITERATIONS_PER_ELEMENT: u64 = 16;

/// A device's cap, and the means to tell when a kernel has reached it.
pub(super) struct LoopCap<'a> {
    pub iterations: u64,
    pub witness: Result<LoopWitness<'a>, Failure>,
}

impl LoopCap<'_> {
    /// Why a case was left out.
    pub fn reason(&self) -> String {
        format!("the driver stops an invocation after {} loop iterations", self.iterations)
    }
}

impl Rig<'_> {
    /// The device's cap, if a usual kernel could reach it in this launch.
    pub(super) fn cap_in_reach(&self, shape: &Shape, layout: &Layout) -> Option<&LoopCap<'_>> {
        let share = self.decoded_elements(shape) as u64 / layout.wanted;
        self.loop_cap.as_ref().filter(|cap| share * ITERATIONS_PER_ELEMENT > cap.iterations)
    }

    /// Whether the driver ends a loop early in this case. Without a witness that is an estimate.
    pub fn is_cut_short(&self, case: &Case) -> Result<bool, Stop> {
        let Some(cap) = &self.loop_cap else { return Ok(false) };
        let layout = self.layout(&case.shape)?;
        let Ok(witness) = &cap.witness else {
            return Ok(self.cap_in_reach(&case.shape, &layout).is_some());
        };
        let launch = self.launch(&layout, case, Poison::Nan);
        Ok(self.clock.launch(|| witness.was_cut_short(&launch))?)
    }

    /// For a case that was cut short: an error if it has too little work in it to explain why.
    pub(super) fn refuse_endless_loop(&self, shape: &Shape, case: &str) -> Result<(), Stop> {
        let work = self.decoded_elements(shape) as u64 / self.layout(shape)?.group_count();
        match &self.loop_cap {
            Some(cap) if work * SUSPICIOUS_ITERATIONS_PER_ELEMENT <= cap.iterations => {
                let message = format!(
                    "a loop of {} may never end: {}, and it took them all on {case}",
                    self.job.id,
                    cap.reason()
                );
                let help =
                    "if it needs that many, use a GPU or lavapipe 26, which have no such cap";
                Err(InputError::new(message, None).help(help).into())
            }
            _ => Ok(()),
        }
    }
}
