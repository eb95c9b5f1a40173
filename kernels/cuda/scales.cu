#include "opencl.cuh"
#include "../opencl/scales.cl"
