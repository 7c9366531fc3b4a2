/* The rest of libgpufs, on whatever connection GPUFS names. The argument says whether that maps memory. */

#include <poll.h>

#include "support.h"

static gpufs_device *device;
static gpufs_queue *queue;
static gpufs_batch *batch;

static void check_kernels(void) {
    int32_t numbers[4] = {1, 2, 3, 4}, results[4];
    uint32_t size[3];
    gpufs_buffer *source, *target;
    gpufs_kernel *kernel;
    char *log;
    OK(gpufs_buffer_create(device, sizeof numbers, 0, &source));
    OK(gpufs_buffer_create(device, 512, GPUFS_BUFFER_HOST, &target));
    OK(gpufs_buffer_write(source, 0, numbers, sizeof numbers));

    gpufs_shader *shader = load_shader(device, "affine.spv");
    FAILS(gpufs_shader_specialize_f64(shader, "BIAS", 1.5), INVALID, "i32");
    FAILS(gpufs_shader_specialize_u64(shader, "BIAS", UINT64_MAX), INVALID, "out of range");
    OK(gpufs_shader_specialize_i64(shader, "BIAS", -1000));
    OK(gpufs_kernel_create(shader, "main", &kernel));
    OK(gpufs_shader_log(shader, &log));
    gpufs_string_free(log);
    gpufs_shader_free(shader);
    OK(gpufs_kernel_workgroup_size(kernel, size));
    CHECK(size[0] == 4 && size[1] == 1 && size[2] == 1);

    OK(gpufs_kernel_bind(kernel, "source", source, 0, GPUFS_WHOLE_SIZE));
    FAILS(gpufs_batch_dispatch(batch, kernel, 1, 1, 1), INVALID, "is not bound");
    FAILS(gpufs_kernel_bind_at(kernel, 1, 2, target, 256, UINT64_MAX - 1), INVALID, "does not lie within");
    OK(gpufs_kernel_bind_at(kernel, 1, 2, target, 256, 16));
    OK(gpufs_kernel_set_f64(kernel, "gain", (double[]){2.5}, 1));
    OK(gpufs_kernel_set_i64(kernel, "shift", (int64_t[]){-1, 0}, 2));
    OK(gpufs_kernel_set_u64(kernel, "shift.y", (uint64_t[]){3}, 1));
    FAILS(gpufs_kernel_set_i64(kernel, "shift", NULL, 2), INVALID, "values is null");
    OK(gpufs_batch_fill(batch, target, 0, GPUFS_WHOLE_SIZE, 1));
    OK(gpufs_batch_dispatch_items(batch, kernel, 3, 1, 1));
    OK(gpufs_batch_copy(batch, target, 256, target, 16, 16));
    OK(gpufs_kernel_set_bytes(kernel, 12, (int32_t[]){4}, 4));
    OK(gpufs_batch_overlap(batch));
    OK(gpufs_batch_dispatch(batch, kernel, 0, 1, 1));
    OK(gpufs_batch_dispatch_indirect(batch, kernel, target, 4));
    gpufs_kernel_free(kernel);
    gpufs_buffer_free(source);
    OK(gpufs_queue_run(queue, batch));
    OK(gpufs_batch_clear(batch));

    OK(gpufs_buffer_read(target, 16, results, sizeof results));
    CHECK(memcmp(results, (int32_t[]){-699, -696, -694, 1}, sizeof results) == 0);
    OK(gpufs_buffer_read(target, 256, results, sizeof results));
    CHECK(memcmp(results, (int32_t[]){-599, -596, -594, -591}, sizeof results) == 0);
    FAILS(gpufs_buffer_read(target, 500, results, sizeof results), INVALID, "500..516");
    FAILS(gpufs_buffer_write(target, 0, results, SIZE_MAX), INVALID, "cannot be");
    OK(gpufs_buffer_write(target, 0, NULL, 0));
    gpufs_buffer_free(target);
}

static void check_images(void) {
    uint32_t texels[3] = {10, 30, 0};
    uint64_t size;
    gpufs_buffer *chain;
    FAILS(gpufs_texture_size("bc1-rgba-unorm 4 4", &size), INVALID, "BC is not supported");
    OK(gpufs_texture_size("rgba8unorm 2 1 levels 2", &size));
    CHECK(size == sizeof texels);
    OK(gpufs_buffer_create(device, size, 0, &chain));
    OK(gpufs_buffer_write(chain, 0, texels, size));
    OK(gpufs_buffer_set_texture(chain, "rgba8unorm 2 1"));
    gpufs_kernel *kernel = load_kernel(device, "shrink.spv", chain);
    FAILS(gpufs_kernel_bind_image(kernel, "result", chain, 0, GPUFS_WHOLE_SIZE, "r32float 1 1"), INVALID, "formats differ");
    OK(gpufs_kernel_bind_image(kernel, "result", chain, 0, GPUFS_WHOLE_SIZE, "rgba8unorm 2 1 levels 2 level 1"));
    FAILS(gpufs_kernel_set_sampler(kernel, "source", "cubic"), INVALID, "nearest, linear");
    OK(gpufs_kernel_set_sampler(kernel, "source", "linear repeat"));
    OK(gpufs_batch_dispatch(batch, kernel, 1, 1, 1));
    OK(gpufs_queue_run(queue, batch));
    OK(gpufs_batch_clear(batch));
    OK(gpufs_buffer_read(chain, 0, texels, size));
    CHECK(texels[2] == 20);
    gpufs_kernel_free(kernel);
    gpufs_buffer_free(chain);
}

static void check_markers(void) {
    gpufs_marker *markers[2];
    gpufs_watch *watch;
    gpufs_ticket ticket;
    struct pollfd ready = {.events = POLLIN};
    int64_t value;
    OK(gpufs_marker_create(device, &markers[0]));
    OK(gpufs_marker_create(device, &markers[1]));
    OK(gpufs_marker_set(markers[0], 2));
    OK(gpufs_marker_watch(markers[1], GPUFS_NE, 0, &watch));
    OK(gpufs_watch_fd(watch, &ready.fd));

    OK(gpufs_batch_wait_any(batch, markers, 2));
    OK(gpufs_batch_wait(batch, markers[0], GPUFS_LT, 2));
    OK(gpufs_batch_decrement(batch, markers[0]));
    OK(gpufs_batch_wait_all(batch, markers, 2));
    OK(gpufs_batch_set(batch, markers[1], -7));
    OK(gpufs_queue_submit(queue, batch, &ticket));
    OK(gpufs_batch_clear(batch));
    FAILS(gpufs_queue_wait(queue, ticket, 1000000), TIMED_OUT, "");
    FAILS(gpufs_watch_result(watch), TIMED_OUT, "not ended");
    CHECK(poll(&ready, 1, 0) == 0);

    OK(gpufs_marker_set(markers[0], 1));
    CHECK(poll(&ready, 1, 30000) == 1);
    OK(gpufs_watch_result(watch));
    OK(gpufs_queue_wait(queue, ticket, GPUFS_FOREVER));
    OK(gpufs_marker_get(markers[1], &value));
    CHECK(value == -7);
    FAILS(gpufs_marker_wait(markers[0], 4, 0, 0), INVALID, "4 is not a condition");
    FAILS(gpufs_batch_wait_all(batch, (gpufs_marker *[]){markers[0], NULL}, 2), INVALID, "a marker is null");
    gpufs_watch_free(watch);
    gpufs_marker_free(markers[0]);
    gpufs_marker_free(markers[1]);
}

static void check_bus(int maps) {
    gpufs_buffer *buffer, *window;
    gpufs_marker *marker;
    gpufs_bus_address found, address;
    void *mapped = &found;
    FAILS(gpufs_buffer_create(device, 4, 6, &buffer), INVALID, "unknown flags");
    CHECK(buffer == NULL);
    FAILS(gpufs_buffer_create(device, UINT64_MAX, 0, &buffer), EXHAUSTED, "");
    OK(gpufs_buffer_create(device, 4, GPUFS_BUFFER_HOST, &buffer));
    FAILS(gpufs_buffer_set_name(buffer, "\xff"), INVALID, "UTF-8");
    OK(gpufs_buffer_set_name(buffer, "frame"));
    OK(gpufs_buffer_share(buffer, (const char *[]){"1", "2"}, 2));
    OK(gpufs_device_lookup(device, "frame", &found));
    OK(gpufs_buffer_address(buffer, &address));
    CHECK(memcmp(&found, &address, sizeof found) == 0 && found.size == 4);

    OK(gpufs_buffer_window(device, &found, &window));
    FAILS(gpufs_buffer_set_name(window, "frame"), EXISTS, "frame");
    OK(gpufs_buffer_write(buffer, 0, "abc", 4));
    CHECK(gpufs_buffer_map(window, &mapped) == (maps ? GPUFS_OK : GPUFS_ERROR_UNSUPPORTED));
    CHECK(maps ? strcmp(mapped, "abc") == 0 : mapped == NULL);
    OK(gpufs_buffer_marker(window, &marker));
    OK(gpufs_buffer_evict(buffer));
    FAILS(gpufs_marker_wait(marker, GPUFS_GE, 1, PATIENCE), GONE, "");
    gpufs_buffer_free(buffer);
    gpufs_buffer_free(window);
    gpufs_marker_free(marker);
}

int main(int argc, char **argv) {
    char *text;
    CHECK(argc == 2);
    FAILS(gpufs_device_open("abacus", &device), NOT_FOUND, "abacus");
    FAILS(gpufs_device_connect("./nowhere", NULL, &device), DISCONNECTED, "nowhere");
    OK(gpufs_device_embed("cpu", 3, &device));
    OK(gpufs_device_info(device, "threads", &text));
    CHECK(strcmp(text, "3") == 0);
    gpufs_string_free(text);
    gpufs_device_free(device);

    OK(gpufs_device_open("cpu", &device));
    OK(gpufs_queue_create(device, 0, &queue));
    OK(gpufs_batch_create(&batch));
    check_kernels();
    check_images();
    check_markers();
    check_bus(strcmp(argv[1], "maps") == 0);
    OK(gpufs_queue_submit(queue, batch, NULL));
    OK(gpufs_queue_finish(queue));
    OK(gpufs_queue_stop(queue));
    FAILS(gpufs_queue_finish(queue), STOPPED, "stopped");
    FAILS(gpufs_queue_wait(queue, (gpufs_ticket){{0}}, 0), INVALID, "ticket");
    gpufs_queue_free(queue);
    gpufs_batch_free(batch);

    FAILS(gpufs_device_info(device, "colour", &text), NOT_FOUND, "colour");
    OK(gpufs_device_info(device, "buffers", &text));
    CHECK(strcmp(text, "0") == 0);
    gpufs_string_free(text);
    gpufs_device_free(device);
    return 0;
}
