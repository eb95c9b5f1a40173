#include "opencl.cuh"
#include "../opencl/attention.cl"
