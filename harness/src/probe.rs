//! Small kernels that find out how a device treats the corners of floating point, and long loops.
//!
//! Every probe has one interface. Binding 0 holds a task and a word for each invocation, binding 1
//! gets a word from each, and the low halves of binding 2 are the f16 side of a conversion. Values
//! come from memory and go to it, so that a compiler cannot fold them.

pub(crate) mod canary;

use std::borrow::Cow;

use half::f16;
use qconform_reports::Probes;
use serde::{Deserialize, Serialize};

use crate::backend::{Backend, Buffer, Device, Launch, OwnKernel};
use crate::stop::Failure;

/// The one cap that has been seen is 65,535. A GPU runs this many iterations in milliseconds.
const ITERATIONS: u32 = 1 << 20;
/// The least, a middling and the greatest f16 subnormal.
const F16_SUBNORMALS: [u16; 3] = [0x0001, 0x8155, 0x03ff];
/// Between f16 neighbours, which are 2 apart from 2,048 on: below the middle, above it, and ties
/// that go down and up to the even one.
const INEXACT: [f32; 6] = [2048.5, 2049.5, 2049.0, 2051.0, -2049.5, -2051.0];

/// What a probe does with its word. One kernel holds them all, since building is the slow part.
#[derive(Clone, Copy)]
enum Task {
    Widen,
    Narrow,
    Halve,
    Loop,
}

/// What the probes found.
#[derive(Serialize, Deserialize)]
pub(crate) struct Probed {
    pub probes: Probes,
    /// Why the conversions through the f16 type were not tried, though the device has that type.
    pub omission: Option<String>,
    /// What the device says that it offers, as labelled words.
    pub abilities: Vec<(String, String)>,
}

/// Probes a device. It is an error if the probes that need no optional feature cannot run.
///
/// Where a language has several ways to convert, the worst that any of them does is reported.
pub(crate) fn run(device: &dyn Device, backend: Backend) -> Result<Probed, Failure> {
    let portable = OwnKernel {
        wgsl: include_str!("probe/probe.wgsl"),
        opencl: include_str!("probe/probe.cl"),
        ptx: Some(include_str!("probe/probe.ptx")),
    };
    let native = OwnKernel {
        wgsl: include_str!("probe/native.wgsl"),
        opencl: include_str!("probe/native.cl"),
        ptx: portable.ptx,
    };
    let [portable, native] = [portable, native].map(|kernel| Probe { device, backend, kernel });
    let mut omission = None;
    let mut all = |task, words: &[u32]| {
        let mut results = vec![portable.run(task, words)?];
        match native.run(task, words) {
            Ok(result) => results.push(result),
            // No kernel can use the f16 type there either.
            Err(Failure::Unsupported(_)) => {}
            Err(failure) => omission = Some(failure.to_string()),
        }
        Ok::<_, Failure>(results)
    };
    let all_are =
        |results: Vec<Vec<u32>>, expected: &[u32]| results.iter().all(|it| it == expected);

    let narrow = F16_SUBNORMALS.map(u32::from);
    let wide = F16_SUBNORMALS.map(|bits| f16::from_bits(bits).to_f32().to_bits());
    let least_normal = f32::MIN_POSITIVE.to_bits();
    let halved = portable.run(Task::Halve, &[least_normal, least_normal / 2])?;
    let iterations = portable.run(Task::Loop, &[ITERATIONS])?[0];
    let probes = Probes {
        f16_subnormals: Some(all_are(all(Task::Widen, &narrow)?, &wide)),
        f32_subnormals: Some(halved == [least_normal / 2, least_normal / 4]),
        f16_rounding: Some(rounding(&all(Task::Narrow, &INEXACT.map(f32::to_bits))?).into()),
        f16_output_flush: Some(!all_are(all(Task::Narrow, &wide)?, &narrow)),
        loop_cap: (iterations < ITERATIONS).then_some(iterations.into()),
    };
    let abilities =
        device.limits().abilities.iter().map(|(label, words)| (label.to_string(), words.clone()));
    Ok(Probed { probes, omission, abilities: abilities.collect() })
}

/// Names what the conversions made of [`INEXACT`].
fn rounding(results: &[Vec<u32>]) -> &'static str {
    let bits = |values: [f32; 6]| values.map(|value| u32::from(f16::from_f32(value).to_bits()));
    let truncated = bits(INEXACT.map(|value| (value / 2.0).trunc() * 2.0));
    let odd: Vec<_> = results.iter().filter(|result| **result != bits(INEXACT)).collect();
    match odd.len() {
        0 => "nearest-even",
        _ if odd.iter().all(|result| **result == truncated) => "toward-zero",
        _ => "other",
    }
}

struct Probe<'a> {
    device: &'a dyn Device,
    backend: Backend,
    kernel: OwnKernel<'static>,
}

impl Probe<'_> {
    /// Word 0 of the input is the task, and word 1 is the f32 0.5.
    fn run(&self, task: Task, words: &[u32]) -> Result<Vec<u32>, Failure> {
        let program = self.kernel.build(self.device, self.backend)?;

        let input = [&[task as u32, 0.5_f32.to_bits()], words].concat();
        let zeros = vec![0; words.len()];
        let narrow = if matches!(task, Task::Widen) { words } else { &zeros };
        let launch = Launch {
            buffers: [&input, &zeros, narrow].map(holding).into(),
            scalars: Vec::new(),
            threads: [words.len() as u64, 1, 1],
            dimensions: 1,
            local: Some([1; 3]),
        };
        let result = if matches!(task, Task::Narrow) { 2 } else { 1 };
        Ok(bytemuck::pod_collect_to_vec(program.lane()?.run(&launch)?[result]))
    }
}

fn holding(words: &[u32]) -> Buffer<'_> {
    let patches = vec![(0, Cow::from(bytemuck::cast_slice(words)))];
    Buffer::Data { bytes: size_of_val(words), fill: 0, patches }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAREST: [u32; 6] = [0x6800, 0x6801, 0x6800, 0x6802, 0xe801, 0xe802];
    const TRUNCATED: [u32; 6] = [0x6800, 0x6800, 0x6800, 0x6801, 0xe800, 0xe801];
    const TIES_AWAY: [u32; 6] = [0x6800, 0x6801, 0x6801, 0x6802, 0xe801, 0xe802];

    #[test]
    fn the_worst_conversion_names_the_rounding() {
        assert_eq!(rounding(&[NEAREST.into()]), "nearest-even");
        assert_eq!(rounding(&[NEAREST.into(), TRUNCATED.into()]), "toward-zero");
        assert_eq!(rounding(&[TRUNCATED.into(), TIES_AWAY.into()]), "other");
    }

    #[test]
    fn every_probe_answers_on_every_backend() {
        for backend in Backend::with_software_drivers() {
            let Probed { probes, omission, .. } =
                run(&*crate::backend::open(backend, 0).unwrap(), backend).unwrap();
            assert_eq!(omission, None);
            println!("{backend:?}: {probes:?}");
            assert!(matches!(probes.f16_rounding.as_deref(), Some("nearest-even" | "toward-zero")));
            assert!(probes.loop_cap.is_none_or(|cap| cap > 60_000));
        }
    }
}
