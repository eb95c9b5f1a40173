// The two conversions of probe.cl, through the f16 type.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

kernel void probe(global const uint *src, global uint *dst, global half *narrow) {
    size_t id = get_global_id(0);
    if (src[0] == 0) {
        dst[id] = as_uint((float)narrow[2 * id]);
    } else {
        narrow[2 * id] = (half)as_float(src[2 + id]);
    }
}
