#include "opencl.cuh"
#include "../opencl/quantize.cl"
