// Makes a library of ggml-quants.c alone, with a `decode_SCHEME` for each scheme that ggml can read, and an
// `encode_SCHEME` for each that has a quantiser in our reference.

#include <stdio.h>
#include <stdlib.h>

#include "ggml-impl.h"
#include "ggml-quants.h"

// The rest of ggml defines these. Nothing here calls them.
void ggml_abort(const char *file, int line, const char *format, ...) {
    fprintf(stderr, "%s:%d: %s\n", file, line, format);
    abort();
}
size_t ggml_row_size(enum ggml_type type, int64_t elements) { GGML_ABORT("not linked"); }
size_t ggml_type_size(enum ggml_type type) { GGML_ABORT("not linked"); }
const char *ggml_type_name(enum ggml_type type) { GGML_ABORT("not linked"); }

#define DECODER(scheme) void decode_##scheme(const void *blocks, float *out, int64_t elements)
#define SPELT(scheme, theirs) DECODER(scheme) { dequantize_row_##theirs(blocks, out, elements); }
#define SAME(scheme) SPELT(scheme, scheme)

SAME(q1_0) SAME(q2_0) SAME(q4_0) SAME(q4_1) SAME(q5_0) SAME(q5_1) SAME(q8_0)
SPELT(q2_k, q2_K) SPELT(q3_k, q3_K) SPELT(q4_k, q4_K) SPELT(q5_k, q5_K) SPELT(q6_k, q6_K)
SPELT(q8_k, q8_K)
SAME(iq1_s) SAME(iq1_m) SAME(iq2_xxs) SAME(iq2_xs) SAME(iq2_s) SAME(iq3_xxs) SAME(iq3_s)
SAME(iq4_nl) SAME(iq4_xs) SAME(tq1_0) SAME(tq2_0) SAME(mxfp4) SAME(nvfp4)

DECODER(f16) {
    const ggml_fp16_t *x = blocks;
    for (int64_t i = 0; i < elements; i++) out[i] = GGML_FP16_TO_FP32(x[i]);
}

DECODER(bf16) {
    const ggml_bf16_t *x = blocks;
    for (int64_t i = 0; i < elements; i++) out[i] = GGML_BF16_TO_FP32(x[i]);
}

// This ggml has no decoder for the last four. Q8_1 takes its layout from ggml's struct.
DECODER(q8_1) {
    const block_q8_1 *x = blocks;
    for (int64_t n = 0; n < elements / QK8_1; n++) {
        block_q8_0 without_sum = {.d = x[n].d};
        memcpy(without_sum.qs, x[n].qs, sizeof without_sum.qs);
        dequantize_row_q8_0(&without_sum, out + n * QK8_1, QK8_1);
    }
}

DECODER(f32) { memcpy(out, blocks, elements * sizeof *out); }

DECODER(i32) {
    const int32_t *x = blocks;
    for (int64_t i = 0; i < elements; i++) out[i] = (float)x[i];
}

// From the definition of the Open Compute Project. ggml has the type from version 1.0.
DECODER(f8_e4m3) {
    const uint8_t *x = blocks;
    for (int64_t i = 0; i < elements; i++) {
        int exponent = x[i] >> 3 & 15, mantissa = x[i] & 7;
        float magnitude = exponent ? ldexpf(8 + mantissa, exponent - 10) : ldexpf(mantissa, -9);
        out[i] = (x[i] & 0x7f) == 0x7f ? NAN : x[i] & 0x80 ? -magnitude : magnitude;
    }
}

#define QUANTISER(scheme, theirs)                                                  \
    void encode_##scheme(const float *numbers, void *blocks, int64_t elements) {   \
        quantize_row_##theirs##_ref(numbers, blocks, elements);                    \
    }

QUANTISER(q1_0, q1_0) QUANTISER(q2_0, q2_0) QUANTISER(q4_0, q4_0) QUANTISER(q4_1, q4_1)
QUANTISER(q5_0, q5_0) QUANTISER(q5_1, q5_1) QUANTISER(q8_0, q8_0) QUANTISER(q8_1, q8_1)
QUANTISER(q8_k, q8_K) QUANTISER(iq4_nl, iq4_nl) QUANTISER(mxfp4, mxfp4)
