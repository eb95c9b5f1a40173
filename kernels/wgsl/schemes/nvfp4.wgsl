// NVFP4: E2M1 codes; each 16 have an unsigned E4M3 scale.
// Fields: scales@0 qs@4
#define BLOCK_LEN 64
#define BLOCK_BYTES 36
#include "../codebook.wgsl"

// Half of the E4M3 value, because kvalues_mxfp4 holds twice the E2M1 values.
fn scale(block: u32, i: u32) -> f32 {
    let stored = load_u8(block + i / 16);
    // E4M3's NaN, which ggml reads as zero.
    if (stored == 0x7f) {
        return 0.0;
    }
    let magnitude = stored & 0x7f;
    if (magnitude < 8) {
        return f32(magnitude) * 0.0009765625;
    }
    return bitcast<f32>((magnitude << 20) + (119u << 23));
}

fn codes(block: u32, i: u32) -> vec4f {
    return look_up(stripe(block + 4, i, 4, 8));
}
