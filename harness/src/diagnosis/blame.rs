//! Failures that a named deviation accounts for, and whether a probe shows that the driver causes them.

use qconform_reference::{Deviation, Deviations};
use qconform_reports::Probes;

use super::finding::Finding;

/// A `blame` for each deviation that the device shows in a probe, too.
pub(super) fn findings(deviations: Deviations, probes: &Probes) -> Vec<Finding> {
    let blame = |deviation| {
        let finding = match deviation {
            Deviation::F16Flush if probes.f16_subnormals == Some(false) => {
                "reads subnormal f16 values as zero; building the value from its bits avoids that"
            }
            Deviation::F32Flush if probes.f32_subnormals == Some(false) => {
                "flushes subnormal f32 values"
            }
            Deviation::OutputFlush if probes.f16_output_flush == Some(true) => {
                "gives zero for a subnormal f16"
            }
            Deviation::OutputRounding
                if probes.f16_rounding.as_deref().is_some_and(|mode| mode != "nearest-even") =>
            {
                "does not round to the nearest f16"
            }
            _ => return None,
        };
        Some(Finding::Blame(format!("the driver is the suspect: in a probe, too, it {finding}")))
    };
    deviations.iter().filter_map(blame).collect()
}

/// `how`, for deviations that nothing more specific was said of.
pub(super) fn named(deviations: Deviations) -> Finding {
    let names: Vec<_> =
        deviations.iter().map(|deviation| format!("`{}`", deviation.name())).collect();
    Finding::How(format!(
        "every wrong result is the deviation {}, which this run does not allow",
        names.join(" or ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_is_blamed_only_for_what_a_probe_saw() {
        let blamed = |deviation: Deviation, keeps| {
            findings(deviation.into(), &Probes { f16_subnormals: keeps, ..Probes::default() }).len()
        };
        assert_eq!(blamed(Deviation::F16Flush, Some(false)), 1);
        assert_eq!(blamed(Deviation::F16Flush, Some(true)), 0);
        assert_eq!(blamed(Deviation::F16Flush, None), 0);
        assert_eq!(blamed(Deviation::F32Flush, Some(false)), 0);
    }
}
