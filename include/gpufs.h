/* libgpufs: compute shaders, shared buffers and AQL queues on a gpufs device. libgpufs(3) describes each function.
 *
 * A function that returns int returns GPUFS_OK, or a negative status whose sentence is gpufs_last_error().
 * Threads may share a handle in calls that take it as const. Handles may be freed in any order. */

#ifndef GPUFS_H
#define GPUFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpufs_device gpufs_device;
typedef struct gpufs_buffer gpufs_buffer;
typedef struct gpufs_marker gpufs_marker;
typedef struct gpufs_watch gpufs_watch;
typedef struct gpufs_shader gpufs_shader;
typedef struct gpufs_kernel gpufs_kernel;
typedef struct gpufs_batch gpufs_batch;
typedef struct gpufs_queue gpufs_queue;
typedef struct gpufs_frame_writer gpufs_frame_writer;
typedef struct gpufs_frame_reader gpufs_frame_reader;

/* Statuses. More may be added. */
enum {
    GPUFS_OK = 0,
    GPUFS_ERROR_OTHER = -1,
    GPUFS_ERROR_INVALID = -2,
    GPUFS_ERROR_NOT_FOUND = -3,
    GPUFS_ERROR_EXISTS = -4,
    GPUFS_ERROR_DENIED = -5,
    GPUFS_ERROR_EXHAUSTED = -6,
    GPUFS_ERROR_UNSUPPORTED = -7,
    GPUFS_ERROR_TIMED_OUT = -8,
    GPUFS_ERROR_STOPPED = -9,
    GPUFS_ERROR_GONE = -10,
    GPUFS_ERROR_DISCONNECTED = -11
};

/* Conditions: how a marker must compare with a value. They equal HSA's. */
enum { GPUFS_EQ = 0, GPUFS_NE = 1, GPUFS_LT = 2, GPUFS_GE = 3 };

#define GPUFS_BUFFER_HOST 1u        /* a flag: host memory, which can be mapped */
#define GPUFS_WHOLE_SIZE UINT64_MAX /* a size: from the offset to the buffer's end */
#define GPUFS_FOREVER UINT64_MAX    /* a timeout */
#define GPUFS_PACKET_SIZE 64
#define GPUFS_END_OF_STREAM 1       /* from gpufs_frame_reader_acquire alone */

/* All that another process or device needs to reach a buffer. */
typedef struct gpufs_bus_address {
    uint64_t size;
    uint64_t surface;
    uint64_t marker;
} gpufs_bus_address;

/* A buffer's device memory, for CUDA or Vulkan to import. The caller owns fd. */
typedef struct gpufs_export {
    uint64_t allocation_size;
    uint64_t offset;
    int fd;
} gpufs_export;

/* Stands for a submitted batch. It needs no freeing. */
typedef struct gpufs_ticket {
    uint64_t opaque[2];
} gpufs_ticket;

/* What a ring of frames carries. */
typedef struct gpufs_frame_format {
    char pixel_format[32]; /* as ffmpeg names it */
    uint64_t frame_bytes;  /* with any padding */
    uint32_t width, height;
    uint32_t stride;  /* bytes from one row of the first plane to the next; 0 if rows have no padding */
    uint32_t rate[2]; /* frames a second, as a numerator and a denominator; zeroes if that is not known */
    uint32_t slots;   /* 1 to 64; 0 means 4 */
} gpufs_frame_format;

/* A slot of a ring, and what is known of the frame in it. */
typedef struct gpufs_frame {
    void *data;           /* null if the server is across a network */
    uint64_t offset;      /* in the ring's buffer */
    uint64_t number;      /* from 0; dropped frames leave gaps */
    int64_t time_ns;      /* when to show it, from the start of the stream */
    uint64_t captured_ns; /* of CLOCK_MONOTONIC; 0 if that is not known */
} gpufs_frame;

const char *gpufs_version(void);
const char *gpufs_last_error(void);
void gpufs_string_free(char *string);

/* Devices. A null name is the default device, and a null address is GPUFS or else the default socket. */
int gpufs_device_open(const char *name, gpufs_device **out);
int gpufs_device_connect(const char *address, const char *name, gpufs_device **out);
int gpufs_device_embed(const char *name, uint32_t threads, gpufs_device **out);
int gpufs_device_info(const gpufs_device *device, const char *key, char **out);
int gpufs_device_lookup(const gpufs_device *device, const char *name, gpufs_bus_address *out);
void gpufs_device_free(gpufs_device *device);

/* Buffers and the bus. Offsets and sizes are in bytes. */
int gpufs_buffer_create(const gpufs_device *device, uint64_t size, uint32_t flags, gpufs_buffer **out);
int gpufs_buffer_window(const gpufs_device *device, const gpufs_bus_address *address, gpufs_buffer **out);
int gpufs_buffer_write(const gpufs_buffer *buffer, uint64_t offset, const void *data, size_t size);
int gpufs_buffer_read(const gpufs_buffer *buffer, uint64_t offset, void *data, size_t size);
int gpufs_buffer_map(const gpufs_buffer *buffer, void **out);
int gpufs_buffer_export(const gpufs_buffer *buffer, gpufs_export *out);
int gpufs_buffer_marker(const gpufs_buffer *buffer, gpufs_marker **out);
int gpufs_buffer_address(const gpufs_buffer *buffer, gpufs_bus_address *out);
int gpufs_buffer_set_name(const gpufs_buffer *buffer, const char *name);
int gpufs_buffer_share(const gpufs_buffer *buffer, const char *const *users, size_t count);
int gpufs_buffer_evict(gpufs_buffer *buffer);
void gpufs_buffer_free(gpufs_buffer *buffer);

/* Markers. */
int gpufs_marker_create(const gpufs_device *device, gpufs_marker **out);
int gpufs_marker_address(const gpufs_marker *marker, uint64_t *out);
int gpufs_marker_get(const gpufs_marker *marker, int64_t *out);
int gpufs_marker_set(const gpufs_marker *marker, int64_t value);
int gpufs_marker_wait(const gpufs_marker *marker, int condition, int64_t value, uint64_t timeout_ns);
int gpufs_marker_watch(const gpufs_marker *marker, int condition, int64_t value, gpufs_watch **out);
void gpufs_marker_free(gpufs_marker *marker);

/* A wait as a descriptor for poll. */
int gpufs_watch_fd(const gpufs_watch *watch, int *out);
int gpufs_watch_result(const gpufs_watch *watch);
void gpufs_watch_free(gpufs_watch *watch);

/* Shaders: SPIR-V modules. */
int gpufs_shader_create(const gpufs_device *device, const void *spirv, size_t size, gpufs_shader **out);
int gpufs_shader_specialize_i64(gpufs_shader *shader, const char *name, int64_t value);
int gpufs_shader_specialize_u64(gpufs_shader *shader, const char *name, uint64_t value);
int gpufs_shader_specialize_f64(gpufs_shader *shader, const char *name, double value);
int gpufs_shader_log(const gpufs_shader *shader, char **out);
void gpufs_shader_free(gpufs_shader *shader);

/* Kernels: compiled entry points, with the arguments for their next dispatch. */
int gpufs_kernel_create(gpufs_shader *shader, const char *entry, gpufs_kernel **out);
int gpufs_kernel_workgroup_size(const gpufs_kernel *kernel, uint32_t out[3]);
int gpufs_kernel_bind(gpufs_kernel *kernel, const char *name, const gpufs_buffer *buffer, uint64_t offset,
                      uint64_t size);
int gpufs_kernel_bind_at(gpufs_kernel *kernel, uint32_t set, uint32_t binding, const gpufs_buffer *buffer,
                         uint64_t offset, uint64_t size);
int gpufs_kernel_set_i64(gpufs_kernel *kernel, const char *path, const int64_t *values, size_t count);
int gpufs_kernel_set_u64(gpufs_kernel *kernel, const char *path, const uint64_t *values, size_t count);
int gpufs_kernel_set_f64(gpufs_kernel *kernel, const char *path, const double *values, size_t count);
int gpufs_kernel_set_bytes(gpufs_kernel *kernel, size_t offset, const void *data, size_t size);
void gpufs_kernel_free(gpufs_kernel *kernel);

/* Images. A texture is text such as "rgba8unorm 640 480", and a sampler words such as "nearest repeat". */
int gpufs_texture_size(const char *texture, uint64_t *out);
int gpufs_buffer_set_texture(const gpufs_buffer *buffer, const char *texture);
int gpufs_kernel_bind_image(gpufs_kernel *kernel, const char *name, const gpufs_buffer *buffer, uint64_t offset,
                            uint64_t size, const char *texture);
int gpufs_kernel_set_sampler(gpufs_kernel *kernel, const char *name, const char *sampler);

/* Batches: lists of commands, each of which starts when those before it have completed. */
int gpufs_batch_create(gpufs_batch **out);
int gpufs_batch_clear(gpufs_batch *batch);
int gpufs_batch_dispatch(gpufs_batch *batch, const gpufs_kernel *kernel, uint32_t x, uint32_t y, uint32_t z);
int gpufs_batch_dispatch_items(gpufs_batch *batch, const gpufs_kernel *kernel, uint32_t x, uint32_t y, uint32_t z);
int gpufs_batch_dispatch_indirect(gpufs_batch *batch, const gpufs_kernel *kernel, const gpufs_buffer *counts,
                                  uint64_t offset);
int gpufs_batch_copy(gpufs_batch *batch, const gpufs_buffer *from, uint64_t from_offset, const gpufs_buffer *to,
                     uint64_t to_offset, uint64_t size);
int gpufs_batch_fill(gpufs_batch *batch, const gpufs_buffer *to, uint64_t offset, uint64_t size, uint32_t pattern);
int gpufs_batch_wait(gpufs_batch *batch, const gpufs_marker *marker, int condition, int64_t value);
int gpufs_batch_wait_all(gpufs_batch *batch, gpufs_marker *const *markers, size_t count);
int gpufs_batch_wait_any(gpufs_batch *batch, gpufs_marker *const *markers, size_t count);
int gpufs_batch_set(gpufs_batch *batch, const gpufs_marker *marker, int64_t value);
int gpufs_batch_decrement(gpufs_batch *batch, const gpufs_marker *marker);
int gpufs_batch_overlap(gpufs_batch *batch);
void gpufs_batch_free(gpufs_batch *batch);

/* Queues. 0 packets is the usual size, and the ticket may be null. */
int gpufs_queue_create(const gpufs_device *device, uint32_t packets, gpufs_queue **out);
int gpufs_queue_submit(const gpufs_queue *queue, const gpufs_batch *batch, gpufs_ticket *ticket);
int gpufs_queue_wait(const gpufs_queue *queue, gpufs_ticket ticket, uint64_t timeout_ns);
int gpufs_queue_run(const gpufs_queue *queue, const gpufs_batch *batch);
int gpufs_queue_finish(const gpufs_queue *queue);
int gpufs_queue_stop(const gpufs_queue *queue);
void gpufs_queue_free(gpufs_queue *queue);

/* Rings of frames, as gpufs stream reads and writes them. A writer's name may be null. The buffers are only lent. */
int gpufs_frame_writer_create(const gpufs_device *device, const char *name, const gpufs_frame_format *format,
                              gpufs_frame_writer **out);
int gpufs_frame_writer_address(const gpufs_frame_writer *writer, gpufs_bus_address *out);
int gpufs_frame_writer_share(const gpufs_frame_writer *writer, const char *const *users, size_t count);
int gpufs_frame_writer_buffer(const gpufs_frame_writer *writer, uint64_t timeout_ns, const gpufs_buffer **out);
int gpufs_frame_writer_acquire(const gpufs_frame_writer *writer, uint64_t timeout_ns, gpufs_frame *out);
int gpufs_frame_writer_publish(const gpufs_frame_writer *writer, const gpufs_frame *frame);
int gpufs_frame_writer_finish(const gpufs_frame_writer *writer, uint64_t timeout_ns);
void gpufs_frame_writer_free(gpufs_frame_writer *writer);
int gpufs_frame_reader_open(const gpufs_device *device, const char *name, uint64_t timeout_ns,
                            gpufs_frame_reader **out);
int gpufs_frame_reader_open_at(const gpufs_device *device, const gpufs_bus_address *address, gpufs_frame_reader **out);
int gpufs_frame_reader_format(const gpufs_frame_reader *reader, gpufs_frame_format *out);
int gpufs_frame_reader_buffer(const gpufs_frame_reader *reader, const gpufs_buffer **out);
int gpufs_frame_reader_acquire(const gpufs_frame_reader *reader, uint64_t timeout_ns, gpufs_frame *out);
int gpufs_frame_reader_release(const gpufs_frame_reader *reader);
void gpufs_frame_reader_free(gpufs_frame_reader *reader);

/* HSA packets of your own. */
int gpufs_kernel_handle(const gpufs_kernel *kernel, uint64_t *out);
int gpufs_kernel_kernarg(const gpufs_kernel *kernel, const void **data, size_t *size);
int gpufs_queue_submit_packets(const gpufs_queue *queue, const void *packets, size_t count);
int gpufs_queue_map(const gpufs_queue *queue, void **slots, uint32_t *count);
int gpufs_queue_reserve(const gpufs_queue *queue, uint32_t count, uint64_t timeout_ns, uint64_t *first);
int gpufs_queue_ring_doorbell(const gpufs_queue *queue, uint64_t index);
int gpufs_queue_read_index(const gpufs_queue *queue, uint64_t *out);

#ifdef __cplusplus
}
#endif

#endif
