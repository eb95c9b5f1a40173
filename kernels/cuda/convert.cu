#include "opencl.cuh"
#include "../opencl/convert.cl"
