// Multiplies each matrix of a batch by its own vector.
// One workgroup sums four rows, which share each load of `x`.
#define CODEBOOK_BINDING 4
#include "decode.wgsl"

// The offset and the strides count bytes. `x` and `dst` are dense.
struct Params {
    cols: u32, rows: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<Slice>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

// Each lane's share of the four sums.
var<workgroup> partial: array<vec4f, LANES>;

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    // A dimension holds only 65,535 workgroups, so the rows take two.
    let first = (group.y * groups.x + group.x) * 4;
    let batch = group.z;
    if (first >= p.rows) {
        return;
    }
    let rows = min(p.rows - first, 4);
    let src_first = p.src_offset + first * p.src_stride1 + batch * p.src_stride2;
    var sums = vec4f();
    for (var col = lane * SLICE_LEN; col < p.cols; col += LANES * SLICE_LEN) {
        let v = x[(batch * p.cols + col) / SLICE_LEN];
        for (var row = 0u; row < rows; row++) {
            let w = decode(src_first + row * p.src_stride1, col);
            let products = w[0] * v[0] + w[1] * v[1] + w[2] * v[2] + w[3] * v[3];
            sums[row] += products.x + products.y + products.z + products.w;
        }
    }
    partial[lane] = sums;
    workgroupBarrier();
    if (lane < rows) {
        var total = 0.0;
        for (var other = 0u; other < LANES; other++) {
            total += partial[other][lane];
        }
        dst[batch * p.rows + first + lane] = total;
    }
}
