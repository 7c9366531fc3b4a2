/* DirectGMA in OpenCL. Frames go in and out by each kind of command in turn.
 *
 *     cc opencl.c -o opencl -lOpenCL
 *     gpufs directgma -- sh -c './opencl sink | ./opencl source'
 */

#include "opencl.h"

static const size_t origin[3], in_bytes[3] = {4 * WIDTH, HEIGHT, 1}, in_pixels[3] = {WIDTH, HEIGHT, 1};
static cl_mem slots[SLOTS], spare, image;

static void start(void) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    start_opencl();
    CHECK(spare = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL));
    CHECK(image = clCreateImage2D(context, CL_MEM_READ_WRITE, &format, WIDTH, HEIGHT, 0, NULL, NULL));
}

static void get(cl_mem from, int way, void *pixels) {
    if (way == 0) {
        OK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, BYTES, pixels, NO_EVENTS));
    } else if (way == 1) {
        void *mapped = clEnqueueMapBuffer(queue, from, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS, NULL);
        CHECK(mapped);
        memcpy(pixels, mapped, BYTES);
        OK(clEnqueueUnmapMemObject(queue, from, mapped, NO_EVENTS));
    } else if (way == 2) {
        OK(clEnqueueReadBufferRect(queue, from, CL_TRUE, origin, origin, in_bytes, 0, 0, 0, 0, pixels, NO_EVENTS));
    } else if (way == 3) {
        OK(clEnqueueCopyBufferToImage(queue, from, image, 0, origin, in_pixels, NO_EVENTS));
        OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, in_pixels, 0, 0, pixels, NO_EVENTS));
    } else if (way == 4) {
        OK(clEnqueueCopyBuffer(queue, from, spare, 0, 0, BYTES, NO_EVENTS));
        get(spare, 0, pixels);
    } else {
        run_kernel(from, spare, PIXELS);
        get(spare, 0, pixels);
    }
}

static void put(cl_mem to, int way, const void *pixels) {
    OK(clEnqueueWriteBuffer(queue, way == 0 ? to : spare, CL_TRUE, 0, BYTES, pixels, NO_EVENTS));
    if (way == 1) {
        OK(clEnqueueCopyBuffer(queue, spare, to, 0, 0, BYTES, NO_EVENTS));
    } else if (way == 2) {
        OK(clEnqueueWriteBufferRect(queue, to, CL_TRUE, origin, origin, in_bytes, 0, 0, 0, 0, pixels, NO_EVENTS));
    } else if (way == 3) {
        OK(clEnqueueCopyBufferToImage(queue, spare, image, 0, origin, in_pixels, NO_EVENTS));
        OK(clEnqueueCopyImageToBuffer(queue, image, to, origin, in_pixels, 0, NO_EVENTS));
    } else if (way == 4) {
        OK(clEnqueueCopyBufferRect(queue, spare, to, origin, origin, in_bytes, 0, 0, 0, 0, NO_EVENTS));
    } else if (way == 5) {
        run_kernel(spare, to, PIXELS);
    }
}

static void sink(uint32_t flipped) {
    static uint32_t pixels[PIXELS];
    cl_bus_address_amd addresses[SLOTS];
    start();
    for (int i = 0; i < SLOTS; i++)
        CHECK(slots[i] = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, BYTES, NULL, NULL));
    OK(clEnqueueMakeBuffersResidentAMD(queue, SLOTS, slots, CL_TRUE, addresses, NO_EVENTS));
    for (int i = 0; i < SLOTS; i++)
        announce(addresses[i].surface_bus_address, addresses[i].marker_bus_address);

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        OK(clEnqueueWaitSignalAMD(queue, slots[frame % SLOTS], frame, NO_EVENTS));
        get(slots[frame % SLOTS], (frame - 1) / SLOTS, pixels);
        consume(frame, pixels, flipped);
    }
}

static void source(void) {
    start();
    for (int i = 0; i < SLOTS; i++) {
        cl_bus_address_amd address;
        hear(&address.surface_bus_address, &address.marker_bus_address);
        CHECK(slots[i] = clCreateBuffer(context, CL_MEM_EXTERNAL_PHYSICAL_AMD, BYTES, &address, NULL));
    }
    OK(clEnqueueMigrateMemObjects(queue, SLOTS, slots, 0, NO_EVENTS));

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        await_slot(frame);
        put(slots[frame % SLOTS], (frame - 1) / SLOTS, paint(frame));
        OK(clEnqueueWriteSignalAMD(queue, slots[frame % SLOTS], frame, 0, NO_EVENTS));
        OK(clFinish(queue));
    }
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
