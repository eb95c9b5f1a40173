//! Buffers and grids whose sizes do not fit in 32 bits.

use std::borrow::Cow;

use super::Sample;
use crate::backend::devices::{Transfer, open_with};
use crate::backend::{Backend, Buffer, Failure, Launch, open};

const FOUR_GIB: usize = 1 << 32;

/// One buffer of 4 GiB and 1 MiB, with a patch across the 4 GiB line and one near its end. The
/// kernel copies a word of each to the last two.
fn check_large_buffer(transfer: Transfer) {
    const FILL: u32 = 0x0403_0201;
    let text = "kernel void copy(global uint *words, ulong line, ulong count) {
        words[count - 2] = words[line];
        words[count - 1] = words[count - 4];
    }";
    let (line, count) = (FOUR_GIB / 4, (FOUR_GIB + (1 << 20)) / 4);
    let patch =
        |word: usize, words: &[u32]| (word * 4, Cow::from(bytemuck::pod_collect_to_vec(words)));
    let patches = vec![patch(line - 1, &[7, 8]), patch(count - 4, &[9])];
    let launch = Launch {
        buffers: vec![Buffer::Data { bytes: count * 4, fill: FILL, patches }],
        scalars: vec![line as u64, count as u64],
        threads: [1; 3],
        dimensions: 1,
        local: Some([1; 3]),
    };

    let device = open_with(Backend::Opencl, 0, |_| transfer).unwrap();
    let program = Sample::new(Backend::Opencl, text).build(&*device).unwrap();
    let mut lane = program.lane().unwrap();
    let words: &[u32] = match lane.run(&launch) {
        Ok(buffers) => bytemuck::cast_slice(buffers[0]),
        // A small machine must refuse, and for that reason.
        Err(Failure::Memory(_)) => return,
        Err(Failure::Unsupported(_)) if device.limits().buffer_bytes < count as u64 * 4 => return,
        Err(failure) => panic!("{failure:?}"),
    };
    let mut others = Vec::new();
    for (number, page) in words.chunks(1024).enumerate().filter(|(_, page)| **page != [FILL; 1024])
    {
        others
            .extend((number * 1024..).zip(page.iter().copied()).filter(|(_, word)| *word != FILL));
    }
    assert_eq!(others, [(line - 1, 7), (line, 8), (count - 4, 9), (count - 2, 8), (count - 1, 9)]);
}

#[test]
fn an_opencl_buffer_of_over_4_gib_is_filled_patched_and_read_back() {
    check_large_buffer(Transfer::Mapped);
    check_large_buffer(Transfer::Staged);
}

#[test]
fn an_opencl_grid_of_over_2_to_the_32_work_items_reaches_its_end() {
    let text = "kernel __attribute__((reqd_work_group_size(256, 1, 1))) void last(global ulong *id) {
        if (get_group_id(0) + 1 == get_num_groups(0) && get_local_id(0) == 255) *id = get_global_id(0);
    }";
    let device = open(Backend::Opencl, 0).unwrap();
    let program = Sample::new(Backend::Opencl, text).build(&*device).unwrap();
    let run = |threads| {
        let buffers = vec![Buffer::Data { bytes: 8, fill: 0, patches: Vec::new() }];
        let local = Some([256, 1, 1]);
        let launch = Launch { buffers, scalars: Vec::new(), threads, dimensions: 2, local };
        program.lane()?.run(&launch).map(|buffers| bytemuck::pod_read_unaligned::<u64>(buffers[0]))
    };
    assert_eq!(run([(1 << 32) + 256, 1, 1]).unwrap(), (1 << 32) + 255);
    if !device.limits().is_gpu {
        super::assert_fails!(run([1 << 30, 1 << 10, 1]), Unsupported, "workgroups in a launch");
    }
}

#[test]
fn the_largest_binding_that_is_promised_can_be_bound_to_its_end() {
    let wgsl = "@group(0) @binding(0) var<storage, read_write> words: array<u32>;
        @compute @workgroup_size(1) fn main() { words[arrayLength(&words) - 1] = arrayLength(&words); }";
    let glsl = "#version 450
        layout(binding = 0) buffer Words { uint words[]; };
        void main() { words[words.length() - 1] = words.length(); }";
    for (backend, text) in [(Backend::Wgpu, wgsl), (Backend::Vulkan, glsl)] {
        let device = open(backend, 0).unwrap();
        let program = Sample::new(backend, text).build(&*device).unwrap();
        let bytes = device.limits().buffer_bytes as usize;
        let buffers = vec![Buffer::Data { bytes, fill: 5, patches: Vec::new() }];
        let launch =
            Launch { buffers, scalars: Vec::new(), threads: [1; 3], dimensions: 1, local: None };
        let mut lane = program.lane().unwrap();
        let words: &[u32] = bytemuck::cast_slice(lane.run(&launch).unwrap()[0]);
        assert_eq!(words[words.len() - 2..], [5, (bytes / 4) as u32], "{backend:?}");
    }
}
