/* What the C tests share. A failed check ends the program with status 1. */

#include <gpufs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE UINT64_C(30000000000)

#define CHECK(condition)                                                                                               \
    ((condition) ? (void)0                                                                                             \
                 : (fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, gpufs_last_error()), exit(1)))
#define OK(call) CHECK((call) == GPUFS_OK)
#define FAILS(call, status, words) CHECK((call) == GPUFS_ERROR_##status && strstr(gpufs_last_error(), words))

/* The tests run in a folder that holds tests/shaders as SPIR-V. */
static inline gpufs_shader *load_shader(const gpufs_device *device, const char *path) {
    static char spirv[1 << 16];
    gpufs_shader *shader;
    FILE *file = fopen(path, "rb");
    CHECK(file);
    OK(gpufs_shader_create(device, spirv, fread(spirv, 1, sizeof spirv, file), &shader));
    fclose(file);
    return shader;
}

static inline gpufs_kernel *load_kernel(const gpufs_device *device, const char *path, const gpufs_buffer *first) {
    gpufs_shader *shader = load_shader(device, path);
    gpufs_kernel *kernel;
    OK(gpufs_kernel_create(shader, "main", &kernel));
    OK(gpufs_kernel_bind_at(kernel, 0, 0, first, 0, GPUFS_WHOLE_SIZE));
    if (!strcmp(path, "tally.spv")) OK(gpufs_kernel_set_u64(kernel, "index", (uint64_t[]){0}, 1));
    gpufs_shader_free(shader);
    return kernel;
}
