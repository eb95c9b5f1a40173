// A Q4_K decoder with the plain interface, for timing the check of one kernel.

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read_write> dst: array<f32>;
@group(0) @binding(2) var<uniform> count: u32;

fn byte(block: u32, at: u32) -> u32 {
    return extractBits(src[36u * block + at / 4u], 8u * (at % 4u), 8u);
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let block = id.x;
    if block >= count {
        return;
    }
    let scales = unpack2x16float(src[36u * block]);
    for (var j = 0u; j < 8u; j++) {
        var sub = vec2(byte(block, 4u + j % 4u), byte(block, 8u + j % 4u));
        if j >= 4u {
            let low = byte(block, 8u + j);
            sub = vec2(low & 15u, low >> 4u) + 16u * (sub / 64u);
        }
        let group = scales * vec2<f32>(sub % 64u);
        for (var k = 0u; k < 32u; k++) {
            let code = extractBits(byte(block, 16u + 32u * (j / 2u) + k), 4u * (j % 2u), 4u);
            dst[256u * block + 32u * j + k] = group.x * f32(code) - group.y;
        }
    }
}
