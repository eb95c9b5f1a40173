//! Small kernels that find out how a device treats the corners of floating point, and long loops.
//!
//! Every probe has one interface. Binding 0 holds a task and a word for each invocation, binding 1
//! gets a word from each, and the low halves of binding 2 are the f16 side of a conversion. Values
//! come from memory and go to it, so that a compiler cannot fold them.

use std::borrow::Cow;

use half::f16;
use qconform_reports::Probes;

use crate::backend::{self, Backend, Buffer, Device, Launch};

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

/// Probes a device. What cannot be built or run is left unknown.
///
/// Where a language has several ways to convert, the worst that any of them does is reported.
pub(crate) fn run(device: &dyn Device, backend: Backend) -> Probes {
    let (portable, native) = match backend {
        Backend::Wgpu => (include_str!("probe/probe.wgsl"), include_str!("probe/native.wgsl")),
        Backend::Vulkan => (include_str!("probe/probe.comp"), include_str!("probe/native.comp")),
        Backend::Opencl => (include_str!("probe/probe.cl"), include_str!("probe/native.cl")),
        Backend::Exec | Backend::Library => return Probes::default(),
    };
    let ways = [portable, native].map(|text| Probe { device, backend, text });
    let all = |task, words: &[u32]| -> Vec<Vec<u32>> {
        ways.iter().filter_map(|probe| probe.run(task, words)).collect()
    };
    let any_differs = |results: &[Vec<u32>], expected: &[u32]| {
        (!results.is_empty()).then(|| results.iter().any(|result| result != expected))
    };

    let narrow = F16_SUBNORMALS.map(u32::from);
    let wide = F16_SUBNORMALS.map(|bits| f16::from_bits(bits).to_f32().to_bits());
    let least_normal = f32::MIN_POSITIVE.to_bits();
    let halved = ways[0].run(Task::Halve, &[least_normal, least_normal / 2]);
    let iterations = ways[0].run(Task::Loop, &[ITERATIONS]).map(|done| done[0]);
    Probes {
        f16_subnormals: any_differs(&all(Task::Widen, &narrow), &wide).map(|lost| !lost),
        f32_subnormals: halved.map(|halved| halved == [least_normal / 2, least_normal / 4]),
        f16_rounding: rounding(&all(Task::Narrow, &INEXACT.map(f32::to_bits))).map(String::from),
        f16_output_flush: any_differs(&all(Task::Narrow, &wide), &narrow),
        loop_cap: iterations.filter(|&done| done < ITERATIONS).map(u64::from),
    }
}

/// Names what the conversions made of [`INEXACT`].
fn rounding(results: &[Vec<u32>]) -> Option<&'static str> {
    let bits = |values: [f32; 6]| values.map(|value| u32::from(f16::from_f32(value).to_bits()));
    let truncated = bits(INEXACT.map(|value| (value / 2.0).trunc() * 2.0));
    let odd: Vec<_> = results.iter().filter(|result| **result != bits(INEXACT)).collect();
    results.first().map(|_| match odd.len() {
        0 => "nearest-even",
        _ if odd.iter().all(|result| **result == truncated) => "toward-zero",
        _ => "other",
    })
}

struct Probe<'a> {
    device: &'a dyn Device,
    backend: Backend,
    text: &'static str,
}

impl Probe<'_> {
    /// Word 0 of the input is the task, and word 1 is the f32 0.5.
    fn run(&self, task: Task, words: &[u32]) -> Option<Vec<u32>> {
        let program = backend::build_own(self.device, self.backend, self.text).ok()?;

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
        Some(bytemuck::pod_collect_to_vec(program.lane().ok()?.run(&launch).ok()?[result]))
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
        assert_eq!(rounding(&[]), None);
        assert_eq!(rounding(&[NEAREST.into()]), Some("nearest-even"));
        assert_eq!(rounding(&[NEAREST.into(), TRUNCATED.into()]), Some("toward-zero"));
        assert_eq!(rounding(&[TRUNCATED.into(), TIES_AWAY.into()]), Some("other"));
    }

    #[test]
    fn every_probe_answers_on_every_backend() {
        for backend in Backend::DEVICES {
            let probes = run(&*backend::open(backend, 0).unwrap(), backend);
            println!("{backend:?}: {probes:?}");
            let answers = [probes.f16_subnormals, probes.f32_subnormals, probes.f16_output_flush];
            assert!(answers.iter().all(Option::is_some));
            assert!(matches!(probes.f16_rounding.as_deref(), Some("nearest-even" | "toward-zero")));
            assert!(probes.loop_cap.is_none_or(|cap| cap > 60_000));
        }
    }
}
