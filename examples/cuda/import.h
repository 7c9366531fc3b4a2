// Importing a gpufs buffer into CUDA, and checking the calls of both.

#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include <gpufs.h>

static void fail(const char *cause) {
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, cause);
    exit(1);
}

static void check(int status) {
    if (status != GPUFS_OK) fail(gpufs_last_error());
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

// The buffer's first words, for kernels to work on in place.
static unsigned *import(const gpufs_buffer *buffer, size_t count) {
    gpufs_export exported;
    check(gpufs_buffer_export(buffer, &exported));

    cudaExternalMemoryHandleDesc handle = {};
    handle.type = cudaExternalMemoryHandleTypeOpaqueFd;
    handle.handle.fd = exported.fd;
    handle.size = exported.allocation_size;
    cudaExternalMemory_t memory;
    check(cudaImportExternalMemory(&memory, &handle));

    cudaExternalMemoryBufferDesc range = {};
    range.offset = exported.offset;
    range.size = count * sizeof(unsigned);
    void *words;
    check(cudaExternalMemoryGetMappedBuffer(&words, memory, &range));
    return static_cast<unsigned *>(words);
}
