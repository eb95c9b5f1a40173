#include "opencl.cuh"
#include "../opencl/program.cl"
