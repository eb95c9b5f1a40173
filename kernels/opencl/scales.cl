// Writes the scale and minimum of every 32 elements, so that element = scale * code - minimum for
// the code as it is stored. One work-item writes one pair.
#include "fields.cl"
#include SCHEME_FILE

kernel void expand_scales(global const uchar *src, global float *scales, global float *mins,
                          ulong elements) {
    size_t n = get_global_id(0);
    size_t first = n * 32;
    if (first >= elements) {
        return;
    }
    bytes block = src + first / BLOCK_LEN * BLOCK_BYTES;
    uint i = first % BLOCK_LEN;
    float s = scale(block, i);
    scales[n] = s;
#if defined(AFFINE)
    mins[n] = minimum(block, i);
#elif defined(CODE_BIAS)
    mins[n] = CODE_BIAS * s;
#else
    mins[n] = 0.0f;
#endif
}
