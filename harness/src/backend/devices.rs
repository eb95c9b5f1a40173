//! Finds the devices of each backend, and opens one.

use std::sync::Mutex;

use qconform_reports::DeviceKind;

use super::session::{Driver, Session};
use super::{Backend, Device, Failure};
use crate::sync::lock;

/// Variables that a worker should start with, unless the user has set them.
///
/// PoCL otherwise compiles a kernel anew for every local size and class of grid. Mesa's layer for
/// choosing a device looks for a display, and complains into the job's log if there is none. Huge
/// pages spare glibc a fault for every 4 KiB of a large launch.
pub(crate) const ENVIRONMENT: [(&str, &str); 3] = [
    ("POCL_WORK_GROUP_SPECIALIZATION", "0"),
    ("NODEVICE_SELECT", "1"),
    ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
];

/// The devices of a backend, GPUs first.
pub(crate) fn list(backend: Backend) -> Result<Vec<qconform_reports::Device>, Missing> {
    let abouts = (backend.properties().list)()?;
    let describe = |(index, about): (usize, About)| qconform_reports::Device {
        backend: backend.name().into(),
        index,
        name: about.name,
        kind: about.kind,
        driver: about.driver,
        compiler: about.compiler,
        probes: Default::default(),
    };
    let mut devices: Vec<_> = abouts.into_iter().enumerate().map(describe).collect();
    qconform_reports::Device::distinguish(&mut devices);
    Ok(devices)
}

/// Opens the device that [`list`] gives this index.
pub(crate) fn open(backend: Backend, index: usize) -> Result<Box<dyn Device>, Failure> {
    open_with(backend, index, |kind| match kind {
        DeviceKind::Cpu => Transfer::Mapped,
        _ => Transfer::Staged,
    })
}

pub(super) fn open_with(
    backend: Backend,
    index: usize,
    transfer: impl Fn(DeviceKind) -> Transfer,
) -> Result<Box<dyn Device>, Failure> {
    // While one thread sets up PoCL or the Vulkan loader, another may be told that there is no device.
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = lock(&OPENING);
    (backend.properties().open)(index, &transfer)
}

/// How bytes should reach a kind of device.
pub(super) type ChooseTransfer<'a> = dyn Fn(DeviceKind) -> Transfer + 'a;

/// Opens the one of a backend's devices that [`list`] gives this index.
pub(super) fn open_found<H, D: Driver>(
    found: Result<Vec<Found<H>>, Missing>,
    index: usize,
    transfer: &ChooseTransfer<'_>,
    open: impl FnOnce(H, Transfer) -> Result<D, Failure>,
) -> Result<Box<dyn Device>, Failure> {
    let found = found.map_err(|missing| Failure::Usage(missing.to_string()))?;
    let absent = || Failure::Usage(format!("there is no device {index}"));
    let Found { about, handle, .. } = arrange(found).into_iter().nth(index).ok_or_else(absent)?;
    open(handle, transfer(about.kind)).map(Session::boxed)
}

/// Why a backend has no device.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{what}; install {remedy}")]
pub(crate) struct Missing {
    pub(super) what: String,
    pub(super) remedy: &'static str,
}

/// How bytes reach a kernel and come back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transfer {
    /// The host writes and reads the very memory that is bound.
    Mapped,
    /// Buffers live on the device, and are copied from and to pinned host memory.
    Staged,
}

/// A device as a driver lists it.
pub(super) struct Found<H> {
    pub about: About,
    /// Equal for two listings of one card, which two driver entries for one library give.
    pub identity: String,
    pub handle: H,
}

#[derive(PartialEq, Eq)]
pub(super) struct About {
    pub name: String,
    pub kind: DeviceKind,
    pub driver: String,
    pub compiler: String,
}

fn arrange<H>(found: Vec<Found<H>>) -> Vec<Found<H>> {
    let mut kept: Vec<Found<H>> = Vec::new();
    for device in found {
        if !kept.iter().any(|old| old.identity == device.identity && old.about == device.about) {
            kept.push(device);
        }
    }
    kept.sort_by_key(|device| device.about.kind != DeviceKind::Gpu);
    kept
}

pub(super) fn abouts<H>(found: Vec<Found<H>>) -> Vec<About> {
    arrange(found).into_iter().map(|device| device.about).collect()
}

/// For a backend whose compiler is not the driver's.
pub(super) fn compiled_by(abouts: Vec<About>, compiler: &str) -> Vec<About> {
    abouts.into_iter().map(|about| About { compiler: compiler.into(), ..about }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_listed_twice_is_kept_once_and_gpus_come_first() {
        let listed = [
            ("software", DeviceKind::Cpu, "0"),
            ("card", DeviceKind::Gpu, "1"),
            ("card", DeviceKind::Gpu, "1"),
            ("card", DeviceKind::Gpu, "2"),
        ];
        let found = listed.into_iter().enumerate().map(|(handle, (name, kind, identity))| Found {
            about: About { name: name.into(), kind, driver: "1".into(), compiler: "1".into() },
            identity: identity.into(),
            handle,
        });
        let kept: Vec<_> = arrange(found.collect()).iter().map(|device| device.handle).collect();
        assert_eq!(kept, [1, 3, 0]);
    }
}
