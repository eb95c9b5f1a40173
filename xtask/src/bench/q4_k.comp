#version 450
// A Q4_K decoder with the plain interface, for timing the check of one kernel.

layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint src[]; };
layout(binding = 1) writeonly buffer Result { float dst[]; };
layout(push_constant) uniform Parameters { uint count; };

uint byte_at(uint block, uint at) {
    return src[36 * block + at / 4] >> 8 * (at % 4) & 255;
}

void main() {
    uint block = gl_GlobalInvocationID.x;
    if (block >= count) {
        return;
    }
    vec2 scales = unpackHalf2x16(src[36 * block]);
    for (uint j = 0; j < 8; j++) {
        uvec2 sub = uvec2(byte_at(block, 4 + j % 4), byte_at(block, 8 + j % 4));
        if (j >= 4) {
            uint low = byte_at(block, 8 + j);
            sub = uvec2(low & 15, low >> 4) + 16 * (sub >> 6);
        }
        vec2 group = scales * vec2(sub & 63);
        for (uint k = 0; k < 32; k++) {
            uint code = byte_at(block, 16 + 32 * (j / 2) + k) >> 4 * (j % 2) & 15;
            dst[256 * block + 32 * j + k] = group.x * float(code) - group.y;
        }
    }
}
