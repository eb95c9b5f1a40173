//! A subject that is a function on the host. Programs and libraries are such functions, and so is a
//! closure in a test.

use qconform_reference::Output;
use qconform_reports::internal::JobRecord;

use super::layout::Tail;
use super::{BuiltSubject, Lane, Layout, Storage, Subject};
use crate::backend::Buffer;
use crate::clock::{Clock, Event};

use crate::op::{Characteristics, Contract};
use crate::stop::{Failure, Stop};

/// The type of a function's results.
pub(super) const OUTPUT: Output = Output::F32;
/// What vector loads and stores may ask of an address.
const ALIGNMENT: usize = 64;

/// Memory grows in steps of this, with one to spare, so a write just past a guard harms no heap.
const SLACK_BYTES: usize = 64 << 10;

/// Gets one buffer for each of the operation's operands, in their order.
type Function<'a> = dyn Fn(&Layout, &mut [&mut [u8]]) -> Result<(), Failure> + Sync + 'a;

pub(super) struct HostFunction<'a> {
    /// Its name in results.
    pub entry: &'a str,
    pub function: Box<Function<'a>>,
    /// See [`Characteristics::starts_program`].
    pub starts_program: bool,
    pub clock: &'a Clock<'a>,
}

impl<'a> HostFunction<'a> {
    pub fn into_subject(self, contract: Contract) -> BuiltSubject<'a> {
        let unguarded = Tail { has_guard: false, step: 1, least_bytes: 0 };
        let tail = if self.starts_program { unguarded } else { Tail::GUARDED };
        let storage = Storage::apart(&contract, |_| tail);
        let characteristics =
            Characteristics { starts_program: self.starts_program, ..Characteristics::HOST };
        BuiltSubject { contract, characteristics, storage, clock: self.clock, code: Box::new(self) }
    }
}

/// A subject that needs no driver.
#[cfg(test)]
pub(crate) fn of_closure<'a>(
    contract: Contract,
    clock: &'a Clock<'a>,
    closure: impl Fn(&Layout, &mut [&mut [u8]]) + Sync + 'a,
) -> BuiltSubject<'a> {
    let function = Box::new(move |layout: &Layout, buffers: &mut [&mut [u8]]| {
        closure(layout, buffers);
        Ok(())
    });
    HostFunction { entry: "closure", function, starts_program: false, clock }.into_subject(contract)
}

impl Subject for HostFunction<'_> {
    fn lane(&self) -> Result<Box<dyn Lane + '_>, Stop> {
        Ok(Box::new(HostLane { subject: self, memory: HostBuffers::default() }))
    }

    fn describe(&self, result: &mut JobRecord) {
        self.entry.clone_into(&mut result.entry);
    }
}

struct HostLane<'a> {
    subject: &'a HostFunction<'a>,
    memory: HostBuffers,
}

impl Lane for HostLane<'_> {
    fn run(&mut self, layout: &Layout, buffers: &mut Vec<Buffer<'_>>) -> Result<Vec<&[u8]>, Stop> {
        (self.subject.clock.events)(Event::Allocate(layout.sizes.iter().sum::<usize>() as u64));
        let mut filled = self.memory.fill(buffers)?;
        (self.subject.function)(layout, &mut filled)?;
        Ok(filled.into_iter().map(|buffer| &*buffer).collect())
    }
}

/// One allocation for each buffer, so that an overrun does not land in another.
#[derive(Default)]
pub(super) struct HostBuffers(Vec<Vec<u8>>);

impl HostBuffers {
    /// Aligned memory that holds what the buffers start with.
    pub fn fill(&mut self, buffers: &[Buffer<'_>]) -> Result<Vec<&mut [u8]>, Failure> {
        self.0.resize(buffers.len(), Vec::new());
        let mut filled = Vec::new();
        for (memory, buffer) in self.0.iter_mut().zip(buffers) {
            let bytes = buffer.len() + ALIGNMENT;
            if memory.len() < bytes {
                *memory = Vec::new();
                let refused =
                    |()| Failure::no_memory(format_args!("the host refused {bytes} bytes"));
                *memory =
                    bytemuck::try_zeroed_vec(bytes.next_multiple_of(SLACK_BYTES) + SLACK_BYTES)
                        .map_err(refused)?;
            }
            let start = memory.as_ptr().align_offset(ALIGNMENT);
            let aligned = &mut memory[start..][..buffer.len()];
            buffer.write(aligned);
            filled.push(aligned);
        }
        Ok(filled)
    }
}
