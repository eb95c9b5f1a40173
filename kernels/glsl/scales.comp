#version 450
// Writes the scale and minimum of every 32 elements, so that element = scale * code - minimum for
// the code as it is stored. One invocation writes one pair.
#include "fields.glsl"
#include SCHEME_FILE

layout(local_size_x = 64) in;

layout(binding = 1) writeonly buffer Scales { float scales[]; };
layout(binding = 2) writeonly buffer Mins { float mins[]; };
layout(push_constant) uniform Params { uint elements; };

void main() {
    uint n = gl_GlobalInvocationID.x;
    uint first = n * 32;
    if (first >= elements) {
        return;
    }
    uint block = first / BLOCK_LEN * BLOCK_BYTES;
    uint i = first % BLOCK_LEN;
    float s = scale(block, i);
    scales[n] = s;
#if defined(AFFINE)
    mins[n] = minimum(block, i);
#elif defined(CODE_BIAS)
    mins[n] = CODE_BIAS * s;
#else
    mins[n] = 0.0;
#endif
}
