// One invocation for each element. A block is an f16 scale and 32 signed bytes.

struct Params {
    n_elements: u32,
}

@group(0) @binding(0) var<storage, read> weights: array<u32>;
@group(0) @binding(1) var<storage, read_write> values: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.n_elements {
        return;
    }
    let block = 34u * (id.x / 32u);
    let scale = unpack2x16float(weights[block / 4u] >> (8u * (block % 4u))).x;
    let at = block + 2u + id.x % 32u;
    let code = extractBits(bitcast<i32>(weights[at / 4u]), 8u * (at % 4u), 8u);
    values[id.x] = scale * f32(code);
}
