//! Bytes reach a kernel and come back, both mapped and staged as on a GPU.

use std::borrow::Cow;
use std::process::Command;

use super::{Sample, assert_fails};
use crate::backend::devices::{Transfer, open_with};
use crate::backend::{Backend, Buffer, Failure, Lane, Launch, open};
use crate::source::{FloatControl, FloatMode};

/// Each kernel sets `dst[first + i]` to `src[i] + add`, for `i` below `count`.
fn adder(backend: Backend) -> Sample {
    let text = match backend {
        Backend::Wgpu => {
            "struct Params { count: u32, first: u32 }
            @group(0) @binding(0) var<storage, read> src: array<u32>;
            @group(0) @binding(2) var<storage, read_write> dst: array<u32>;
            @group(0) @binding(3) var<uniform> params: Params;
            var<immediate> add: u32;
            @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
                if id.x < params.count { dst[params.first + id.x] = src[id.x] + add; }
            }"
        }
        Backend::Vulkan => {
            "#version 450
            layout(local_size_x_id = 7) in;
            layout(binding = 0) readonly buffer Src { uint src[]; };
            layout(binding = 2) buffer Dst { uint dst[]; };
            layout(binding = 3) uniform Params { uint count; uint first; };
            layout(push_constant) uniform Push { layout(offset = 8) uint add; };
            void main() {
                uint i = gl_GlobalInvocationID.x;
                if (i < count) dst[first + i] = src[i] + add;
            }"
        }
        _ => {
            "kernel void adder(global const uint *src, uint count, global uint *unused,
                    global uint *dst, ulong first, local uint *scratch, uchar add) {
                size_t i = get_global_id(0), mine = get_local_id(0);
                scratch[mine] = i < count ? src[i] : 0;
                barrier(CLK_LOCAL_MEM_FENCE);
                if (i < count) dst[first + i] = scratch[mine] + add;
            }"
        }
    };
    let sample = Sample::new(backend, text);
    if backend != Backend::Vulkan {
        return sample;
    }
    let modes = [FloatMode::SignedZeroInfNanPreserve, FloatMode::RoundingModeRte];
    let controls = modes.map(|mode| FloatControl { mode, width: 32 });
    sample.spec("7", 64).with(|kernel| kernel.float_controls = controls.into())
}

fn check_adder(backend: Backend, lane: &mut dyn Lane, names: &[&str], count: usize, add: u32) {
    const FIRST: usize = 3;
    let fills = [0x1122_3344 + add, 0x5566_7788, 0x99aa_bbcc - add];
    let input: Vec<u32> = (0..count as u32).map(|i| i.wrapping_mul(0x9e37_79b9)).collect();
    let mut expected = [count + 20_000, 2, count + 30_000].map(|words| vec![0; words]);
    expected.iter_mut().zip(fills).for_each(|(words, fill)| words.fill(fill));
    let patches = [
        vec![(0, Cow::from(bytemuck::cast_slice(&input)))],
        vec![(1, Cow::from(&[1, 2][..]))],
        vec![(expected[2].len() * 4 - 5, Cow::from(&[3, 4, 5][..]))],
    ];
    let mut buffers = Vec::new();
    for ((words, fill), patches) in expected.iter_mut().zip(fills).zip(patches) {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(words);
        patches.iter().for_each(|(at, patch)| bytes[*at..][..patch.len()].copy_from_slice(patch));
        buffers.push(Buffer::Data { bytes: bytes.len(), fill, patches });
    }
    buffers.push(if backend == Backend::Opencl { Buffer::Local(256) } else { Buffer::Params });
    for (word, input) in expected[2][FIRST..].iter_mut().zip(&input) {
        *word = input.wrapping_add(add);
    }

    let value = |name: &&str| match *name {
        "count" => count as u64,
        "first" => FIRST as u64,
        _ => add.into(),
    };
    let launch = Launch {
        buffers,
        scalars: names.iter().map(value).collect(),
        threads: [count.next_multiple_of(64) as u64, 1, 1],
        dimensions: 1,
        local: Some([64, 1, 1]),
    };
    let actual = lane.run(&launch).unwrap();
    for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
        let actual: &[u32] = bytemuck::cast_slice(actual);
        assert!(actual == expected, "{backend:?}: buffer {index} with {count} words");
    }
    assert!(actual[3].is_empty());
}

fn check_lanes(backend: Backend) {
    for transfer in [Transfer::Mapped, Transfer::Staged] {
        let device = open_with(backend, 0, |_| transfer).unwrap();
        // The second round finds the program and the buffers of the first.
        for round in 0..2 {
            let program = adder(backend).build(&*device).unwrap();
            let names: Vec<_> = program.interface().scalars.iter().map(|it| &it.name[..]).collect();
            std::thread::scope(|scope| {
                for number in 1..=3 {
                    let (mut lane, names) = (program.lane().unwrap(), &names);
                    scope.spawn(move || {
                        for count in [1, 65, 300_001, 7, 100_000] {
                            check_adder(backend, &mut *lane, names, count, number * 10 + round);
                        }
                    });
                }
            });
        }
    }
}

#[test]
fn lanes_on_wgpu_return_what_the_kernel_left() {
    check_lanes(Backend::Wgpu);
}

#[test]
fn lanes_on_vulkan_return_what_the_kernel_left() {
    check_lanes(Backend::Vulkan);
}

#[test]
fn lanes_on_opencl_return_what_the_kernel_left() {
    check_lanes(Backend::Opencl);
}

/// Layers are chosen through the environment, so the Vulkan test runs again in a new process.
#[test]
fn vulkan_is_clean_under_the_validation_layers() {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["lanes_on_vulkan", "--nocapture"])
        .env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
        .env("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")
        .env("VK_LOADER_DEBUG", "layer")
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let inserted =
        |line: &str| line.contains("Insert") && line.contains("VK_LAYER_KHRONOS_validation");
    assert!(log.lines().any(inserted), "install the layer: apt install vulkan-validationlayers");
    assert!(log.contains("1 passed"), "{log}");
    // A layer that is older than the driver does not know the structures of its newest extensions.
    let mut messages = log.lines().filter(|line| !line.contains("with unknown VkStructureType"));
    let complaint =
        |line: &&str| line.contains("Validation Error") || line.contains("Validation Warning");
    assert_eq!(messages.find(complaint), None);
}

#[test]
fn a_launch_past_a_limit_is_unsupported() {
    for backend in Backend::with_software_drivers() {
        let device = open(backend, 0).unwrap();
        let program = adder(backend).build(&*device).unwrap();
        let run = |bytes: u64, groups: u64| {
            let data = Buffer::Data { bytes: bytes as usize, fill: 0, patches: Vec::new() };
            let launch = Launch {
                buffers: vec![data; 4],
                scalars: vec![0; 3],
                threads: [groups * 64, 1, 1],
                dimensions: 1,
                local: Some([64, 1, 1]),
            };
            program.lane().unwrap().run(&launch).map(drop)
        };
        let limits = device.limits();
        assert_fails!(run(limits.buffer_bytes + 4, 1), Unsupported, "bytes in a buffer");
        assert_fails!(run(16, limits.groups[0] + 1), Unsupported, "workgroups in a dimension");
    }
}
