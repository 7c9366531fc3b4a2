/* A CUDA kernel as a DirectGMA writer. It writes the frames to the sink's own buffers, which must lie in the GPU's memory.
 *
 *     nvcc cuda.cu -o cuda $(pkg-config --cflags --libs gpufs)
 *     gpufs directgma -- ./opencl sink | ./cuda
 */

#include "../cuda/import.h"
#include "frames.h"

__global__ void copy(const uint32_t *from, uint32_t *to) {
    unsigned i = blockIdx.x * WIDTH + threadIdx.x;
    to[i] = from[i];
}

int main() {
    gpufs_device *device;
    gpufs_marker *markers[SLOTS];
    uint32_t *slots[SLOTS], *own;
    check(cudaMalloc(&own, BYTES));
    for (int i = 0; i < SLOTS; i++) {
        gpufs_bus_address address = {BYTES, 0, 0};
        gpufs_buffer *window;
        hear(&address.surface, &address.marker);
        /* By now the sink has started a server. */
        if (i == 0)
            check(gpufs_device_connect(NULL, "vulkan", &device));
        check(gpufs_buffer_window(device, &address, &window));
        check(gpufs_buffer_marker(window, &markers[i]));
        slots[i] = import(window, PIXELS);
    }

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        check(cudaMemcpy(own, paint(frame), BYTES, cudaMemcpyHostToDevice));
        await_slot(frame);
        copy<<<HEIGHT, WIDTH>>>(own, slots[frame % SLOTS]);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());
        check(gpufs_marker_set(markers[frame % SLOTS], frame));
    }
    while (getchar() != EOF) {}
}
