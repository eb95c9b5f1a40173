// One program for each scheme's matrix products, as program.cl is for its other kernels.
#include "decode.cl"
#include "tile.cl"
#include "mat_mul.cl"
#include "mat_mul_id.cl"
#include "mat_vec_q8.cl"
