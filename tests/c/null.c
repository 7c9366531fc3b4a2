/* A handle of each kind, for the calls with a null argument that test_c.py derives from the header. */

#include "support.h"

int main(void) {
    gpufs_device *device;
    gpufs_buffer *buffer;
    gpufs_marker *marker;
    gpufs_watch *watch;
    gpufs_batch *batch;
    gpufs_queue *queue;
    gpufs_ticket ticket;
    gpufs_frame_writer *frame_writer;
    gpufs_frame_reader *frame_reader;
    void *spare = calloc(1, 4096);
    OK(gpufs_device_embed("cpu", 1, &device));
    OK(gpufs_buffer_create(device, 64, GPUFS_BUFFER_HOST, &buffer));
    OK(gpufs_marker_create(device, &marker));
    OK(gpufs_marker_watch(marker, GPUFS_GE, 1, &watch));
    OK(gpufs_batch_create(&batch));
    OK(gpufs_queue_create(device, 0, &queue));
    OK(gpufs_queue_submit(queue, batch, &ticket));
    OK(gpufs_frame_writer_create(device, "ring", &(gpufs_frame_format){.pixel_format = "gray", .frame_bytes = 1},
                                 &frame_writer));
    OK(gpufs_frame_reader_open(device, "ring", 0, &frame_reader));
    gpufs_shader *shader = load_shader(device, "square.spv");
    gpufs_kernel *kernel = load_kernel(device, "square.spv", buffer);
#include "calls.h"
    FAILS(gpufs_device_connect("./nowhere", NULL, NULL), INVALID, "null");
    return 0;
}
