//! Tells whether the driver ended a launch's loops early.
//!
//! lavapipe 22 gives an invocation 65,535 loop iterations in all, and from then on runs every loop
//! body once. So the kernel is built a second time, with one more buffer of two words and a new
//! entry point. That calls the old one, loops as often as word 0 says, and adds the iterations that
//! it got to word 1. A total that falls short shows that some invocation had none left.
//!
//! The total counts iterations that ran, where a flag would mark those that did not: a compiler may
//! delete all that follows a loop without an exit, and the code that sets a flag with it.

use std::borrow::Cow;

use super::{Backend, Buffer, Build, Device, Failure, Launch, Program};
use crate::source::Source;

/// The fewest iterations that an invocation with none left cannot run.
const ITERATIONS: u32 = 2;

/// A second build of a kernel, which finds out whether its loops ran to their ends.
pub(crate) struct LoopWitness<'a> {
    program: Box<dyn Program + 'a>,
    /// The binding of the added buffer: the first that the kernel does not declare.
    binding: usize,
}

impl<'a> LoopWitness<'a> {
    /// Builds the witness of a WGSL, GLSL or SPIR-V kernel.
    pub fn build(device: &'a dyn Device, build: &Build<'_>) -> Result<Self, Failure> {
        let kernel = device.build(build)?;
        let interface = kernel.interface();
        let declared = interface.bindings.iter().enumerate();
        let binding = declared.take_while(|(number, binding)| binding.index == *number).count();
        let Some(code) = device.add_loop_witness(build, &interface.entry, binding)? else {
            let backend = Backend::of(build.kernel.language).name();
            return Err(Failure::Unsupported(format!("loops cannot be watched on {backend}")));
        };
        let source = Source { code, ..build.source.clone() };
        let build = Build { kernel: build.kernel, source: &source, spec: build.spec.clone() };
        // The kernel itself builds, so an error here is not its author's.
        let program = device.build(&build).map_err(|failure| match failure {
            Failure::Build(why) | Failure::Usage(why) => {
                Failure::Unsupported(format!("this kernel's loops cannot be watched: {why}"))
            }
            failure => failure,
        })?;
        Ok(Self { program, binding })
    }

    /// Runs a launch of the kernel again, and says whether any invocation ran out of iterations.
    pub fn was_cut_short(&self, launch: &Launch<'_>) -> Result<bool, Failure> {
        let mut buffers: Vec<_> = launch.buffers.iter().map(borrowed).collect();
        buffers.resize(buffers.len().max(self.binding + 1), Buffer::Params);
        let patches = vec![(0, Cow::from(ITERATIONS.to_le_bytes().to_vec()))];
        buffers[self.binding] = Buffer::Data { bytes: 8, fill: 0, patches };
        let watched = Launch { buffers, scalars: launch.scalars.clone(), ..*launch };

        let local = self.program.interface().local.unwrap_or([1; 3]);
        let sides = launch.threads.into_iter().zip(local);
        // The total wraps around at 2^32, on the device and here.
        let sides = sides.map(|(threads, size)| threads.next_multiple_of(size.into()) as u32);
        let expected = sides.fold(ITERATIONS, u32::wrapping_mul);
        let mut lane = self.program.lane()?;
        Ok(lane.run(&watched)?[self.binding][4..] != expected.to_le_bytes())
    }
}

/// The same buffer, without a copy of its bytes.
fn borrowed<'a>(buffer: &'a Buffer<'_>) -> Buffer<'a> {
    match *buffer {
        Buffer::Data { bytes, fill, ref patches } => {
            let patches = patches.iter().map(|(at, patch)| (*at, Cow::from(&patch[..]))).collect();
            Buffer::Data { bytes, fill, patches }
        }
        Buffer::Params => Buffer::Params,
        Buffer::Local(bytes) => Buffer::Local(bytes),
    }
}
