#version 450
// The probes that need no optional feature. Tasks are numbered as in probe.rs.
layout(local_size_x = 1) in;
layout(binding = 0) readonly buffer Input { uint task; float one_half; uint words[]; };
layout(binding = 1) writeonly buffer Output { uint dst[]; };
layout(binding = 2) buffer Narrow { uint narrow[]; };

void main() {
    uint id = gl_GlobalInvocationID.x;
    uint word = words[id];
    if (task == 0) {
        dst[id] = floatBitsToUint(unpackHalf2x16(narrow[id]).x);
    } else if (task == 1) {
        narrow[id] = packHalf2x16(vec2(uintBitsToFloat(word), 0.0));
    } else if (task == 2) {
        dst[id] = floatBitsToUint(uintBitsToFloat(word) * one_half);
    } else {
        // A float sum has no closed form that could replace the loop.
        float sum = 0.0;
        for (uint i = 0; i < word; i++) sum += one_half;
        dst[id] = uint(sum * 2.0);
    }
}
