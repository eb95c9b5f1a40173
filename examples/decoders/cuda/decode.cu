// Q4_0 and Q8_0 decoded by CUDA kernels, behind functions of the shape that `--library` calls.
//
//     nvcc -O2 -arch=native -shared -Xcompiler -fPIC decode.cu -o libdecode.so

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda_fp16.h>

constexpr int BLOCK_LEN = 32;
constexpr int THREADS = 256;

struct BlockQ4_0 {
    __half d;
    uint8_t qs[BLOCK_LEN / 2];

    // The low nibbles are the first half of the block, and the high ones the second.
    __device__ int code(int i) const { return (qs[i % 16] >> (i / 16 * 4) & 0xF) - 8; }
};

struct BlockQ8_0 {
    __half d;
    int8_t qs[BLOCK_LEN];

    __device__ int code(int i) const { return qs[i]; }
};

template <typename Block>
__global__ void decode(const Block *blocks, float *out, int64_t elements) {
    const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < elements) {
        const Block &block = blocks[i / BLOCK_LEN];
        out[i] = __half2float(block.d) * block.code(i % BLOCK_LEN);
    }
}

// The function cannot return an error. qconform reports the abort with these words.
static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
        std::abort();
    }
}

template <typename Block>
static void launch(const void *blocks, float *out, int64_t elements) {
    const size_t in_bytes = elements / BLOCK_LEN * sizeof(Block);
    const size_t out_bytes = elements * sizeof(float);
    Block *device_in = nullptr;
    float *device_out = nullptr;
    check(cudaMalloc(&device_in, in_bytes));
    check(cudaMalloc(&device_out, out_bytes));
    check(cudaMemcpy(device_in, blocks, in_bytes, cudaMemcpyHostToDevice));
    // `out` arrives full of poison. Uploading it shows up any element that is never written.
    check(cudaMemcpy(device_out, out, out_bytes, cudaMemcpyHostToDevice));
    decode<<<(elements + THREADS - 1) / THREADS, THREADS>>>(device_in, device_out, elements);
    check(cudaGetLastError());
    check(cudaMemcpy(out, device_out, out_bytes, cudaMemcpyDeviceToHost));
    check(cudaFree(device_in));
    check(cudaFree(device_out));
}

extern "C" void decode_q4_0(const void *blocks, float *out, int64_t elements) {
    launch<BlockQ4_0>(blocks, out, elements);
}

extern "C" void decode_q8_0(const void *blocks, float *out, int64_t elements) {
    launch<BlockQ8_0>(blocks, out, elements);
}
