//! Which deviations a job may show and still pass.

use qconform_reference::internal::Further;
use qconform_reference::{Deviation, Deviations, Output};
use qconform_reports::Probes;

/// The default deviations, those that the manifest adds, and those that the device's probes excuse.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Allowance {
    pub always: Deviations,
    /// The device truncates to f16, which excuses the smaller neighbour and not the larger.
    pub truncates: bool,
}

impl Allowance {
    pub fn new(allowed: Deviations, output: Output, probes: &Probes, strict: bool) -> Self {
        if strict {
            return Self { always: Deviations::NONE, truncates: false };
        }
        let defaults = [Deviation::ZeroSign, Deviation::F32Flush, Deviation::Rounding];
        let mut always: Deviations = allowed.iter().chain(defaults).collect();
        always = Further::ALL.into_iter().fold(always, |set, further| further.added_to(set));
        // No API converts to bf16, so there the rounding is the kernel's own.
        let is_devices = output == Output::F16;
        let rounding = probes.f16_rounding.as_deref().filter(|_| is_devices);
        if rounding == Some("other") {
            always = always.with(Deviation::OutputRounding);
        }
        if is_devices && probes.f16_output_flush == Some(true) {
            always = always.with(Deviation::OutputFlush);
        }
        Self { always, truncates: rounding == Some("toward-zero") }
    }

    /// Whether an element may differ in these ways.
    #[inline]
    pub fn allows(&self, deviations: Deviations, expected: u32, actual: u32) -> bool {
        let magnitude = |f16: u32| f16 & 0x7fff;
        deviations.is_subset(self.always)
            || (self.truncates
                && magnitude(actual) < magnitude(expected)
                && deviations.without(Deviation::OutputRounding).is_subset(self.always))
    }
}
