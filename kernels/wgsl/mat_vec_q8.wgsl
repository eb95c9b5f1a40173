// Multiplies matrices by vectors that are held as Q8_1 blocks. Codes are multiplied and added as
// integers, and each 16 are scaled once. One workgroup sums four rows.
#define CODEBOOK_BINDING 4
#include "fields.wgsl"
#include SCHEME_FILE

const LANES = 16u;

// `ds` holds two f16s: the scale, and the sum of the block's elements.
struct Q8_1 { ds: u32, codes: array<u32, 8> }

// The offset and the strides count bytes. `x` and `dst` are dense.
struct Params {
    cols: u32, rows: u32,
    // The vectors that share each matrix.
    broadcast: u32,
    src_offset: u32, src_stride1: u32, src_stride2: u32,
}

@group(0) @binding(0) var<storage, read> src: array<u32>;
@group(0) @binding(1) var<storage, read> x: array<Q8_1>;
@group(0) @binding(2) var<storage, read_write> dst: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

// Each lane's share of the four sums.
var<workgroup> partial: array<vec4f, LANES>;

// The 16 weights from element `col` of a row, times 16 codes of `x`.
fn dot_16(row: u32, col: u32, q: array<vec4i, 4>) -> f32 {
    let block = row + col / BLOCK_LEN * BLOCK_BYTES;
    let i = col % BLOCK_LEN;
    // IQ1's codes are whole only when they are counted in eighths.
    var eighths = 0;
    for (var k = 0u; k < 4; k++) {
        eighths += dot(vec4i(8.0 * codes(block, i + 4 * k)), q[k]);
    }
    var sum = scale(block, i) * (0.125 * f32(eighths));
#ifdef AFFINE
    sum -= minimum(block, i) * f32(dot(q[0] + q[1] + q[2] + q[3], vec4(1)));
#endif
    return sum;
}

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
    let src_first = p.src_offset + first * p.src_stride1 + batch / p.broadcast * p.src_stride2;
    var sums = vec4f();
    for (var col = lane * 16; col < p.cols; col += LANES * 16) {
        let block = &x[(batch * p.cols + col) / 32];
        var q: array<vec4i, 4>;
        for (var k = 0u; k < 4; k++) {
            q[k] = unpack4xI8(block.codes[col % 32 / 4 + k]);
        }
        let d = widen_f16(block.ds & 0xffff);
        for (var row = 0u; row < rows; row++) {
            sums[row] += d * dot_16(src_first + row * p.src_stride1, col, q);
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
