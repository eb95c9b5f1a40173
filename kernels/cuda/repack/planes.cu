#include "../opencl.cuh"
#include "../../opencl/repack/planes.cl"
