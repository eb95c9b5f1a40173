#include "opencl.cuh"
#include "../opencl/products.cl"
