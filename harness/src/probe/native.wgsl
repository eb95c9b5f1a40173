// The two conversions of probe.wgsl, through the f16 type.
enable f16;

struct Input { task: u32, one_half: f32, words: array<u32> }

@group(0) @binding(0) var<storage, read> src: Input;
@group(0) @binding(1) var<storage, read_write> dst: array<u32>;
@group(0) @binding(2) var<storage, read_write> narrow: array<f16>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if src.task == 0u {
        dst[id.x] = bitcast<u32>(f32(narrow[2u * id.x]));
    } else {
        narrow[2u * id.x] = f16(bitcast<f32>(src.words[id.x]));
    }
}
