//! Drivers that silently end an invocation's loops after so many iterations.
//!
//! What such a launch leaves proves nothing: an endless loop ends with the right values, and a long
//! one with wrong values. So a launch that was cut short is never judged.

use super::{BuiltSubject, Layout};
use crate::case::Shape;
use crate::input_error::InputError;
use crate::stop::Stop;

/// Loop iterations that a kernel is expected to spend on one element, at most.
const ITERATIONS_PER_ELEMENT: u64 = 7;
/// An invocation that spends this many on each element of its whole workgroup may never end.
const SUSPICIOUS_ITERATIONS_PER_ELEMENT: u64 = 16;

impl BuiltSubject<'_> {
    /// Why a case that was cut short is left out.
    pub fn cap_reason(&self) -> String {
        let iterations = self.characteristics.loop_cap.unwrap_or_default();
        format!("the driver stops an invocation after {iterations} loop iterations")
    }

    /// That reason, if a usual kernel could reach the device's cap in this launch.
    pub(super) fn cap_in_reach(&self, layout: &Layout) -> Option<String> {
        let share = self.decoded_elements(&layout.shape) as u64 / layout.dispatch.wanted;
        (share * ITERATIONS_PER_ELEMENT > self.characteristics.loop_cap?).then(|| self.cap_reason())
    }

    /// For a case of job `id` that was cut short: an error if it has too little work in it to
    /// explain why.
    pub fn refuse_endless_loop(&self, shape: &Shape, id: &str, case: &str) -> Result<(), Stop> {
        let work = self.decoded_elements(shape) as u64 / self.layout(shape)?.dispatch.group_count();
        if self
            .characteristics
            .loop_cap
            .is_none_or(|cap| work * SUSPICIOUS_ITERATIONS_PER_ELEMENT > cap)
        {
            return Ok(());
        }
        let message = format!(
            "a loop of {id} may never end: {}, and it took them all on {case}",
            self.cap_reason()
        );
        let help = "if it needs that many, use a GPU or lavapipe 26, which have no such cap";
        Err(InputError::new(message, None).help(help).into())
    }
}
