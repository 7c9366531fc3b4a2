/* Very many buffers, half of them in host memory, with few descriptors to be had. Usage: many COUNT */

#include <sys/resource.h>

#include "support.h"

static long count_mappings(void) {
    long lines = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (int c; (c = getc(file)) != EOF;) lines += c == '\n';
    fclose(file);
    return lines;
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}));
    long count = atol(argv[1]);
    gpufs_buffer **buffers = calloc(count, sizeof *buffers);
    gpufs_device *device;
    OK(gpufs_device_open("cpu", &device));
    long mappings = count_mappings();

    for (long i = 0; i < count; i++) {
        OK(gpufs_buffer_create(device, 64, i % 2 ? GPUFS_BUFFER_HOST : 0, &buffers[i]));
        OK(gpufs_buffer_write(buffers[i], 8, &i, sizeof i));
    }
    for (long i = 0; i < count; i++) {
        long words[2];
        OK(gpufs_buffer_read(buffers[i], 0, words, sizeof words));
        CHECK(words[0] == 0 && words[1] == i);
        if (i % 2) {
            void *mapped;
            OK(gpufs_buffer_map(buffers[i], &mapped));
            CHECK(((long *)mapped)[1] == i);
        }
        if (i % 5 == 0) {
            gpufs_marker *marker;
            OK(gpufs_buffer_marker(buffers[i], &marker));
            OK(gpufs_marker_set(marker, i));
            gpufs_marker_free(marker);
        }
    }
    /* Holes must not split the mappings. */
    for (long i = 1; i < count; i += 4) gpufs_buffer_free(buffers[i]), buffers[i] = NULL;
    CHECK(count_mappings() < mappings + 20 + count / 200);

    for (long i = 0; i < count; i++) gpufs_buffer_free(buffers[i]);
    gpufs_device_free(device);
    free(buffers);
}
