/* A program of cases runs the one that its argument names. libgpufs is their second view of the bus. */

#include <dirent.h>
#include <dlfcn.h>
#include <gpufs.h>
#include <sys/wait.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)
/* One that holds only for some drivers, and that a test asks for by name. */
#define SPECIAL_CASE CASE

static inline int run_case(const char *name) {
    char symbol[128];
    snprintf(symbol, sizeof symbol, "case_%s", name);
    void (*body)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, symbol);
    CHECK(body);
    body();
    return 0;
}

static inline gpufs_device *bus(void) {
    static gpufs_device *known;
    CHECK(known || gpufs_device_connect(NULL, NULL, &known) == GPUFS_OK);
    return known;
}

/* Null if there is nothing at those addresses. */
static inline gpufs_buffer *window(uint64_t size, uint64_t surface, uint64_t marker) {
    gpufs_buffer *buffer;
    gpufs_buffer_window(bus(), &(gpufs_bus_address){size, surface, marker}, &buffer);
    return buffer;
}

static inline int64_t get_marker(const gpufs_buffer *buffer) {
    gpufs_marker *marker;
    int64_t value;
    CHECK(gpufs_buffer_marker(buffer, &marker) == GPUFS_OK && gpufs_marker_get(marker, &value) == GPUFS_OK);
    gpufs_marker_free(marker);
    return value;
}

static inline void set_marker(const gpufs_buffer *buffer, int64_t value) {
    gpufs_marker *marker;
    CHECK(gpufs_buffer_marker(buffer, &marker) == GPUFS_OK && gpufs_marker_set(marker, value) == GPUFS_OK);
    gpufs_marker_free(marker);
}

static inline int holds(const gpufs_buffer *buffer, uint64_t offset, const void *expected, size_t size) {
    static char bytes[BYTES];
    return gpufs_buffer_read(buffer, offset, bytes, size) == GPUFS_OK && memcmp(bytes, expected, size) == 0;
}

/* Whether the test expects the driver to work on the surface itself. */
static inline int is_direct(void) { return getenv("EXPECT_DIRECT") != NULL; }

static inline int count_descriptors(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}
