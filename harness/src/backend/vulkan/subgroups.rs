//! Chooses what a pipeline asks of its subgroups.

use crate::backend::session::within;
use crate::backend::{Failure, size_range};

/// What a device offers.
#[derive(Clone, Copy)]
pub(super) struct Subgroups {
    /// The size that a kernel gets without asking, up to SPIR-V 1.5.
    pub usual: u32,
    /// The least and greatest size that a kernel can ask for.
    pub sizes: (u32, u32),
    /// How many subgroups a workgroup may have if it asks for a size.
    pub per_workgroup: u32,
    /// Whether a kernel can ask that no subgroup is part empty.
    pub can_fill: bool,
}

/// What a pipeline asks for.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Demand {
    pub size: Option<u32>,
    pub full: bool,
}

impl Subgroups {
    /// `wanted` is the manifest's `subgroup`, and `minor_version` that of the kernel's SPIR-V.
    pub fn demand(
        &self,
        wanted: Option<u32>,
        local: [u32; 3],
        minor_version: u8,
    ) -> Result<Demand, Failure> {
        let (size, (least, most)) = (wanted.unwrap_or(self.usual), self.sizes);
        if !size.is_power_of_two() || !(least..=most).contains(&size) {
            let has = size_range(least, most);
            return Err(Failure::Unsupported(format!(
                "needs subgroups of {size}; the device has {has}"
            )));
        }
        // From SPIR-V 1.6 on, a driver may choose any size. Formulas have been told the usual one.
        let asks = least != most && (wanted.is_some() || minor_version >= 6);
        if asks {
            let invocations = local.into_iter().map(u64::from).fold(1, u64::saturating_mul);
            let subgroups = invocations.div_ceil(size.into());
            within("subgroups in a workgroup", subgroups, self.per_workgroup.into())?;
        }
        // Vulkan allows full subgroups only if each row of the workgroup is made of whole ones.
        Ok(Demand {
            size: asks.then_some(size),
            full: self.can_fill && local[0].is_multiple_of(size),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipeline_asks_for_all_that_it_validly_can() {
        let varying = Subgroups { usual: 32, sizes: (8, 32), per_workgroup: 64, can_fill: true };
        let fixed = Subgroups { sizes: (32, 32), can_fill: false, ..varying };
        for (device, wanted, local, version, expected) in [
            (varying, None, [64, 1, 1], 5, Some((None, true))),
            (varying, None, [16, 4, 1], 5, Some((None, false))),
            (varying, Some(16), [16, 4, 1], 5, Some((Some(16), true))),
            (varying, None, [64, 1, 1], 6, Some((Some(32), true))),
            (varying, Some(8), [1024, 1, 1], 5, None),
            (varying, Some(64), [64, 1, 1], 5, None),
            (fixed, Some(32), [64, 1, 1], 6, Some((None, false))),
        ] {
            let expected = expected.map(|(size, full)| Demand { size, full });
            assert_eq!(
                device.demand(wanted, local, version).ok(),
                expected,
                "{wanted:?} {local:?}"
            );
        }
    }
}
