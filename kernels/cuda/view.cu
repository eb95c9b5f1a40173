#include "opencl.cuh"
#include "../opencl/view.cl"
