/* A CUDA kernel as a DirectGMA writer. It writes the frames to the sink's own buffers, which must lie in the GPU's memory.
 *
 *     nvcc cuda.cu -o cuda $(pkg-config --cflags --libs gpufs)
 *     gpufs directgma -- ./opencl sink | ./cuda
 */

#include <gpufs.h>

#include "frames.h"

#define GPUFS(call) ((call) == GPUFS_OK ? (void)0 : (fprintf(stderr, "%s\n", gpufs_last_error()), exit(1)))
#define CUDA(call) CHECK((call) == cudaSuccess)

__global__ void copy(const uint32_t *from, uint32_t *to) {
    unsigned i = blockIdx.x * WIDTH + threadIdx.x;
    to[i] = from[i];
}

static uint32_t *import_memory(const gpufs_buffer *buffer) {
    gpufs_export exported;
    GPUFS(gpufs_buffer_export(buffer, &exported));

    cudaExternalMemoryHandleDesc handle = {};
    handle.type = cudaExternalMemoryHandleTypeOpaqueFd;
    handle.handle.fd = exported.fd;
    handle.size = exported.allocation_size;
    cudaExternalMemory_t memory;
    CUDA(cudaImportExternalMemory(&memory, &handle));

    cudaExternalMemoryBufferDesc range = {};
    range.offset = exported.offset;
    range.size = BYTES;
    void *pixels;
    CUDA(cudaExternalMemoryGetMappedBuffer(&pixels, memory, &range));
    return static_cast<uint32_t *>(pixels);
}

int main() {
    gpufs_device *device;
    gpufs_marker *markers[SLOTS];
    uint32_t *slots[SLOTS], *own;
    CUDA(cudaMalloc(&own, BYTES));
    for (int i = 0; i < SLOTS; i++) {
        gpufs_bus_address address = {BYTES, 0, 0};
        gpufs_buffer *window;
        hear(&address.surface, &address.marker);
        /* By now the sink has started a server. */
        if (i == 0)
            GPUFS(gpufs_device_connect(NULL, "vulkan", &device));
        GPUFS(gpufs_buffer_window(device, &address, &window));
        GPUFS(gpufs_buffer_marker(window, &markers[i]));
        slots[i] = import_memory(window);
    }

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        CUDA(cudaMemcpy(own, paint(frame), BYTES, cudaMemcpyHostToDevice));
        await_slot(frame);
        copy<<<HEIGHT, WIDTH>>>(own, slots[frame % SLOTS]);
        CUDA(cudaGetLastError());
        CUDA(cudaDeviceSynchronize());
        GPUFS(gpufs_marker_set(markers[frame % SLOTS], frame));
    }
    while (getchar() != EOF) {}
}
