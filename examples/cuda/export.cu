// A CUDA kernel reads what a shader wrote, from the very same device memory.
//
//   glslangValidator -V odd.comp -o odd.spv
//   nvcc export.cu -I ../../include -L ../../target/release -lgpufs -o export
//   LD_LIBRARY_PATH=../../target/release ./export odd.spv
//
// With GPUFS set, the shader runs in that server.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <vector>

#include "import.h"

constexpr unsigned COUNT = 1 << 24, GROUP = 256;

__global__ void count_right(const unsigned *words, unsigned *right) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (words[i] == 2 * i + 1) atomicAdd(right, 1);
}

static unsigned right_in(const unsigned *words) {
    unsigned *counter, right;
    check(cudaMalloc(&counter, sizeof right));
    check(cudaMemset(counter, 0, sizeof right));
    count_right<<<COUNT / GROUP, GROUP>>>(words, counter);
    check(cudaMemcpy(&right, counter, sizeof right, cudaMemcpyDeviceToHost));
    check(cudaFree(counter));
    return right;
}

int main(int argc, char **argv) {
    if (argc != 2) fail("usage: export odd.spv");
    std::ifstream file(argv[1], std::ios::binary);
    if (!file) fail("cannot open the shader");
    std::vector<char> spirv{std::istreambuf_iterator<char>(file), {}};

    gpufs_device *device;
    gpufs_buffer *numbers;
    gpufs_shader *shader;
    gpufs_kernel *kernel;
    gpufs_batch *batch;
    gpufs_queue *queue;
    check(gpufs_device_open("vulkan", &device));
    check(gpufs_buffer_create(device, COUNT * sizeof(unsigned), 0, &numbers));
    check(gpufs_shader_create(device, spirv.data(), spirv.size(), &shader));
    check(gpufs_kernel_create(shader, "main", &kernel));
    check(gpufs_kernel_bind_at(kernel, 0, 0, numbers, 0, GPUFS_WHOLE_SIZE));
    check(gpufs_batch_create(&batch));
    check(gpufs_batch_dispatch(batch, kernel, COUNT / GROUP, 1, 1));
    check(gpufs_queue_create(device, 0, &queue));

    // The import comes first, so nothing can have been copied.
    const unsigned *words = import(numbers, COUNT);
    printf("before the shader: %u of %u words are right\n", right_in(words), COUNT);
    check(gpufs_queue_run(queue, batch));
    unsigned right = right_in(words);
    printf("after the shader: %u of %u\n", right, COUNT);
    return right != COUNT;
}
