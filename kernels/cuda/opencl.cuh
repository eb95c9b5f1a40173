// As much of OpenCL C as the kernels in ../opencl use, so that CUDA runs the same source. Their
// functions are not marked `__device__`, so NVRTC needs `-default-device`. No header is needed.
#include "vectors.cuh"

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;

#ifndef INFINITY
#define INFINITY (1.0f / 0.0f)
#endif

// A work-item is a thread, and a work-group is a block.
size_t along(uint3 axes, int axis) { return axis == 0 ? axes.x : axis == 1 ? axes.y : axes.z; }
size_t get_local_id(int axis) { return along(threadIdx, axis); }
size_t get_group_id(int axis) { return along(blockIdx, axis); }
size_t get_num_groups(int axis) { return along(gridDim, axis); }
size_t get_global_id(int axis) { return get_group_id(axis) * along(blockDim, axis) + get_local_id(axis); }

#define barrier(fence) __syncthreads()
#define atomic_and atomicAnd
#define atomic_or atomicOr
#define popcount __popc

// Only for storage, as in OpenCL without `cl_khr_fp16`.
struct half { ushort bits; };

float vload_half(size_t index, const half *at) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(at[index].bits));
    return wide;
}

void vstore_half_rte(float wide, size_t index, half *at) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(at[index].bits) : "f"(wide));
}

template <class To, class From> To reinterpret(From from) {
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To to;
    memcpy(&to, &from, sizeof(To));
    return to;
}

#define as_ushort reinterpret<ushort>
#define as_int reinterpret<int>
#define as_uint reinterpret<uint>
#define as_float reinterpret<float>
#define as_char4 reinterpret<char4>
#define as_uchar2 reinterpret<uchar2>
#define as_uchar4 reinterpret<uchar4>
#define as_uint4 reinterpret<uint4>

// CUDA's `__global__` is spelt with the word `global`, which is about to be taken.
#undef __global__
#define kernel __attribute__((__global__))
#define reqd_work_group_size(x, y, z) launch_bounds((x) * (y) * (z))
#define global
#define private
#define local __shared__
#define __local
#define constant const
