//! Reuses a lane's buffers from launch to launch, since allocating pinned memory is slow.

use std::cmp::Reverse;

use super::content::Content;
use super::{Failure, HostMemory};

/// The one size of small buffers. They never lie in a larger one, because this is all that an
/// OpenCL `constant` argument is sure to take.
const SMALL: usize = 64 << 10;
/// Holds the blocks of most cases. Sizes are few, so that a lane seldom has to grow a buffer.
const MEDIUM: usize = 2 << 20;
/// Larger buffers grow in steps of this.
const STEP: usize = 8 << 20;

/// Only an allocation of this much is worth asking the system about first.
const LARGE: u64 = 256 << 20;

/// Buffers with their capacities.
pub(super) struct Slots<T>(Vec<(usize, T)>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slots<T> {
    /// A buffer for each content, in order. `make` allocates one of a capacity up to `limit`,
    /// which takes `host_copies` times that much of the host's memory.
    ///
    /// Buffers go by size and not by binding, so that a lane holds little more than its largest
    /// launch, wherever successive kernels bind their outputs.
    pub fn assign(
        &mut self,
        contents: &[Content<'_>],
        limit: u64,
        host_copies: u64,
        mut make: impl FnMut(usize) -> Result<T, Failure>,
    ) -> Result<Vec<&mut T>, Failure> {
        let mut order: Vec<usize> = (0..contents.len()).collect();
        order.sort_by_key(|&index| Reverse(contents[index].bytes));
        let mut free = std::mem::take(&mut self.0);
        free.sort_by_key(|(capacity, _)| Reverse(*capacity));
        let (mut taken, mut wanted) = (Vec::new(), Vec::new());
        for index in order {
            let bytes = contents[index].bytes;
            let largest = free.iter().position(|(size, _)| (*size > SMALL) == (bytes > SMALL));
            match largest.map(|at| free.remove(at)).filter(|(size, _)| *size >= bytes) {
                Some(slot) => taken.push((index, slot)),
                None => {
                    let fixed = [SMALL, MEDIUM].into_iter().find(|&size| size >= bytes);
                    let rounded = fixed.unwrap_or(bytes.next_multiple_of(STEP));
                    wanted.push((index, (rounded as u64).min(limit / 4 * 4) as usize));
                }
            }
        }
        check_room(wanted.iter().map(|(_, capacity)| *capacity as u64).sum::<u64>() * host_copies)?;
        for (index, capacity) in wanted {
            taken.push((index, (capacity, make(capacity)?)));
        }
        taken.sort_by_key(|(index, _)| *index);
        self.0 = taken.into_iter().map(|(_, slot)| slot).chain(free).collect();
        Ok(self.assigned().take(contents.len()).collect())
    }

    /// The buffers that were last assigned, in order, and then the spare ones.
    pub fn assigned(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, slot)| slot)
    }
}

fn check_room(bytes: u64) -> Result<(), Failure> {
    match (bytes >= LARGE).then(|| HostMemory::now().available) {
        Some(left) if left < bytes => Err(Failure::no_memory(format_args!(
            "a launch needs {} MiB more, and the host has {} MiB left",
            bytes >> 20,
            left >> 20
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Buffer, Interface, Launch, content};
    use super::*;

    fn launch(sizes: [usize; 3]) -> Launch<'static> {
        let buffers = sizes.map(|bytes| Buffer::Data { bytes, fill: 0, patches: Vec::new() });
        Launch {
            buffers: buffers.into(),
            scalars: Vec::new(),
            threads: [1; 3],
            dimensions: 1,
            local: None,
        }
    }

    #[test]
    fn buffers_are_reused_whichever_binding_is_the_large_one() {
        let mut slots = Slots::default();
        let mut made = 0;
        let mut assign = |sizes: [usize; 3]| {
            let launch = launch(sizes);
            let contents = content::of(&launch, &Interface::default());
            let make = |capacity| {
                made += 1;
                Ok(capacity)
            };
            let assigned = slots.assign(&contents, u64::MAX, 1, make).unwrap();
            assigned.into_iter().map(|capacity| *capacity).collect::<Vec<_>>()
        };
        assert_eq!(assign([1 << 19, 17 << 20, 4]), [MEDIUM, 24 << 20, SMALL]);
        assert_eq!(assign([20 << 20, 8, 1 << 20]), [24 << 20, SMALL, MEDIUM]);
        assert_eq!(made, 3);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn more_than_the_host_has_is_never_allocated() {
        let launch = launch([4, 1 << 50, 4]);
        let contents = content::of(&launch, &Interface::default());
        let mut slots = Slots::<()>::default();
        let assigned = slots.assign(&contents, u64::MAX, 1, |_| panic!("it was allocated"));
        assert!(matches!(assigned, Err(Failure::Memory(why)) if why.contains("MiB left")));
    }
}
