//! How much memory this machine has, within a container's limit if there is one.
//!
//! Linux grants an allocation that it cannot back, and kills a process once the pages are touched.
//! So a very large one is held against these figures first.

use sysinfo::System;

/// Figures in bytes.
pub(crate) struct HostMemory {
    pub total: u64,
    pub available: u64,
}

impl HostMemory {
    pub fn now() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        let (total, available) = (system.total_memory(), system.available_memory());
        let Some(container) = system.cgroup_limits() else { return Self { total, available } };
        // Cached files count against a container too, but make way.
        let left = container.total_memory.saturating_sub(container.rss);
        Self { total: total.min(container.total_memory), available: available.min(left) }
    }
}
