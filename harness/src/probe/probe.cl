// The probes that need no optional feature. Tasks are numbered as in probe.rs.
kernel void probe(global const uint *src, global uint *dst, global half *narrow) {
    size_t id = get_global_id(0);
    uint task = src[0], word = src[2 + id];
    float one_half = as_float(src[1]);
    if (task == 0) {
        dst[id] = as_uint(vload_half(2 * id, narrow));
    } else if (task == 1) {
        vstore_half(as_float(word), 2 * id, narrow);
    } else if (task == 2) {
        dst[id] = as_uint(as_float(word) * one_half);
    } else {
        // A float sum has no closed form that could replace the loop.
        float sum = 0.0f;
        for (uint i = 0; i < word; i++) sum += one_half;
        dst[id] = (uint)(sum * 2.0f);
    }
}
