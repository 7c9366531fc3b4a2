/* cl_khr_gl_sharing, with buffers on the bus. Cases named "copies_" hold only where the sharing is the layer's. */

#include <gl.h>
#include <opencl.h>

#include <CL/cl_gl.h>

#include "cases.h"

#define GL(call) CHECK(((call), glGetError() == GL_NO_ERROR))
#define ACQUIRE(mem) (glFinish(), OK(clEnqueueAcquireGLObjects(queue, 1, &mem, NO_EVENTS)))
#define RELEASE(mem) (OK(clEnqueueReleaseGLObjects(queue, 1, &mem, NO_EVENTS)), OK(clFinish(queue)))
#define REFUSES(expected, function, ...) CHECK(!function(context, __VA_ARGS__, &code) && code == (expected))

static const size_t origin[3], region[3] = {WIDTH, HEIGHT, 1};
static cl_context_properties properties[7];
static cl_bus_address_amd address;
static cl_mem own, plain;
static gpufs_buffer *view;
static char got[BYTES];
static cl_int code;

static GLuint new_texture(GLenum target) {
    GLuint name;
    glGenTextures(1, &name);
    glBindTexture(target, name);
    glTexParameteri(target, GL_TEXTURE_MIN_FILTER, GL_NEAREST);
    glTexParameteri(target, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
    return name;
}

/* Its texture stays bound. */
static cl_mem shared_frame(uint32_t frame) {
    GLuint name = new_texture(GL_TEXTURE_2D);
    GL(glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, WIDTH, HEIGHT, 0, GL_RGBA, GL_UNSIGNED_BYTE, paint(frame)));
    cl_mem image = clCreateFromGLTexture(context, CL_MEM_READ_WRITE, GL_TEXTURE_2D, 0, name, &code);
    OK(code);
    return image;
}

static int texture_holds(uint32_t frame) {
    GL(glGetTexImage(GL_TEXTURE_2D, 0, GL_RGBA, GL_UNSIGNED_BYTE, got));
    return memcmp(got, paint(frame), BYTES) == 0;
}

/* A bus-addressable buffer of GL, which `view` then shows. */
static GLuint gl_surface(cl_mem *shared) {
    GLuint name;
    uint64_t surface, marker;
    glGenBuffers(1, &name);
    glBindBuffer(GL_BUS_ADDRESSABLE_MEMORY_AMD, name);
    GL(glBufferData(GL_BUS_ADDRESSABLE_MEMORY_AMD, BYTES, NULL, GL_DYNAMIC_DRAW));
    GL(glMakeBuffersResidentAMD(1, &name, &surface, &marker));
    CHECK(view = window(BYTES, surface, marker));
    *shared = clCreateFromGLBuffer(context, CL_MEM_READ_WRITE, name, &code);
    OK(code);
    return name;
}

CASE(frames_go_from_the_bus_to_a_texture) {
    cl_mem image = shared_frame(0);
    for (uint32_t frame = 1; frame <= 3; frame++) {
        CHECK(gpufs_buffer_write(view, 0, paint(frame), BYTES) == GPUFS_OK);
        OK(clEnqueueWaitSignalAMD(queue, own, frame, NO_EVENTS));
        set_marker(view, frame);
        ACQUIRE(image);
        OK(clEnqueueCopyBufferToImage(queue, own, image, 0, origin, region, NO_EVENTS));
        RELEASE(image);
        CHECK(texture_holds(frame));
    }
}

CASE(a_frame_goes_from_a_texture_to_the_bus) {
    cl_mem image = shared_frame(4), external = clCreateBuffer(context, CL_MEM_EXTERNAL_PHYSICAL_AMD, BYTES, &address, NULL);
    ACQUIRE(image);
    OK(clEnqueueCopyImageToBuffer(queue, image, external, origin, region, 0, NO_EVENTS));
    OK(clEnqueueWriteSignalAMD(queue, external, 9, 0, NO_EVENTS));
    RELEASE(image);
    CHECK(holds(view, 0, paint(4), BYTES) && get_marker(view) == 9 && texture_holds(4));
}

CASE(kernels_read_and_write_a_bus_addressable_buffer_of_gl) {
    cl_mem shared;
    GLuint name = gl_surface(&shared);
    for (uint32_t frame = 1; frame <= 3; frame++) {
        CHECK(gpufs_buffer_write(view, 0, paint(frame), BYTES) == GPUFS_OK);
        set_marker(view, frame);
        GL(glWaitMarkerAMD(name, frame));
        ACQUIRE(shared);
        run_kernel(shared, own, PIXELS);
        run_kernel(plain, shared, PIXELS);
        RELEASE(shared);
        OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, BYTES, got, NO_EVENTS));
        CHECK(memcmp(got, paint(frame), BYTES) == 0);
        GL(glFinish());
        CHECK(holds(view, 0, paint(7), BYTES));
    }
}

CASE(a_kernel_writes_an_external_buffer_of_gl) {
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, name);
    GL(glBufferBusAddressAMD(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, BYTES, address.surface_bus_address, address.marker_bus_address));
    cl_mem shared = clCreateFromGLBuffer(context, CL_MEM_WRITE_ONLY, name, &code);
    OK(code);
    ACQUIRE(shared);
    run_kernel(plain, shared, PIXELS);
    RELEASE(shared);
    GL(glWriteMarkerAMD(name, 1, 0));
    CHECK(holds(view, 0, paint(7), BYTES) && get_marker(view) == 1);
}

CASE(objects_and_events_say_what_they_are) {
    cl_mem image = shared_frame(0);
    cl_context_properties told[7];
    cl_uint kind, name, target;
    cl_event event;
    GLint bound;
    OK(clGetContextInfo(context, CL_CONTEXT_PROPERTIES, sizeof told, told, NULL));
    CHECK(memcmp(told, properties, sizeof told) == 0);
    glGetIntegerv(GL_TEXTURE_BINDING_2D, &bound);
    OK(clGetGLObjectInfo(image, &kind, &name));
    OK(clGetGLTextureInfo(image, CL_GL_TEXTURE_TARGET, sizeof target, &target, NULL));
    CHECK(kind == CL_GL_OBJECT_TEXTURE2D && name == (GLuint)bound && target == GL_TEXTURE_2D);
    CHECK(clGetGLObjectInfo(plain, &kind, &name) == CL_INVALID_GL_OBJECT);
    for (int releases = 0; releases < 2; releases++) {
        OK((releases ? clEnqueueReleaseGLObjects : clEnqueueAcquireGLObjects)(queue, 1, &image, 0, NULL, &event));
        OK(clWaitForEvents(1, &event));
        OK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, sizeof kind, &kind, NULL));
        CHECK(kind == (releases ? CL_COMMAND_RELEASE_GL_OBJECTS : CL_COMMAND_ACQUIRE_GL_OBJECTS));
    }
}

/* AMD's runtime tells these too, and so its programs ask for them. */
CASE(the_functions_can_be_found_by_name) {
#define FIND(name) \
    __typeof__(name) *name = clGetExtensionFunctionAddressForPlatform(platform, #name); \
    CHECK(name)
    FIND(clCreateFromGLBuffer);
    FIND(clCreateFromGLRenderbuffer);
    FIND(clCreateFromGLTexture);
    FIND(clGetGLObjectInfo);
    FIND(clGetGLTextureInfo);
    FIND(clEnqueueAcquireGLObjects);
    FIND(clEnqueueReleaseGLObjects);
    GLuint name, told;
    OK(clGetGLObjectInfo(shared_frame(1), NULL, &name));
    cl_mem image = clCreateFromGLTexture(context, CL_MEM_READ_WRITE, GL_TEXTURE_2D, 0, name, NULL);
    OK(clGetGLTextureInfo(image, CL_GL_TEXTURE_TARGET, sizeof told, &told, NULL));
    ACQUIRE(image);
    OK(clEnqueueCopyBufferToImage(queue, plain, image, 0, origin, region, NO_EVENTS));
    RELEASE(image);
    CHECK(told == GL_TEXTURE_2D && texture_holds(7));
}

/* Level 1, of 3 x 5 x 2 texels or as many of those sides as it has, goes to OpenCL and comes back with a bit flipped. */
static void round_trip(GLenum target, int sides, GLint internal, GLenum order, GLenum type, cl_channel_type channel, size_t texel) {
    int is_face = target == GL_TEXTURE_CUBE_MAP_NEGATIVE_Y;
    size_t size[3] = {is_face ? 5 : 3, sides > 1 ? 5 : 1, sides > 2 ? 2 : 1}, bytes = size[0] * size[1] * size[2] * texel;
    unsigned char texels[480];
    cl_image_format format;
    for (size_t i = 0; i < bytes; i++)
        texels[i] = 0x20 + i % 61;
    GLuint name = new_texture(is_face ? GL_TEXTURE_CUBE_MAP : target);
    if (sides == 1)
        GL(glTexImage1D(target, 1, internal, size[0], 0, order, type, texels));
    else if (sides == 2)
        GL(glTexImage2D(target, 1, internal, size[0], size[1], 0, order, type, texels));
    else
        GL(glTexImage3D(target, 1, internal, size[0], size[1], size[2], 0, order, type, texels));
    cl_mem image = clCreateFromGLTexture(context, CL_MEM_READ_WRITE, target, 1, name, &code);
    OK(code);
    OK(clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format, NULL));
    CHECK(format.image_channel_data_type == channel);
    ACQUIRE(image);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, size, 0, 0, got, NO_EVENTS));
    CHECK(memcmp(got, texels, bytes) == 0);
    for (size_t i = 0; i < bytes; i++)
        texels[i] ^= 1;
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, origin, size, 0, 0, texels, NO_EVENTS));
    RELEASE(image);
    GL(glGetTexImage(target, 1, order, type, got));
    CHECK(memcmp(got, texels, bytes) == 0);
    OK(clReleaseMemObject(image));
}

#define CHANNELS(suffix, integer, type, channel, bytes) \
    round_trip(GL_TEXTURE_2D, 2, GL_R##suffix, GL_RED##integer, type, channel, bytes); \
    round_trip(GL_TEXTURE_2D, 2, GL_RGBA##suffix, GL_RGBA##integer, type, channel, 4 * bytes)

CASE(copies_of_each_format_and_target) {
    glPixelStorei(GL_PACK_ALIGNMENT, 1);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    CHANNELS(8, , GL_UNSIGNED_BYTE, CL_UNORM_INT8, 1);
    CHANNELS(16, , GL_UNSIGNED_SHORT, CL_UNORM_INT16, 2);
    CHANNELS(8_SNORM, , GL_BYTE, CL_SNORM_INT8, 1);
    CHANNELS(16_SNORM, , GL_SHORT, CL_SNORM_INT16, 2);
    CHANNELS(16F, , GL_HALF_FLOAT, CL_HALF_FLOAT, 2);
    CHANNELS(32F, , GL_FLOAT, CL_FLOAT, 4);
    CHANNELS(8I, _INTEGER, GL_BYTE, CL_SIGNED_INT8, 1);
    CHANNELS(16I, _INTEGER, GL_SHORT, CL_SIGNED_INT16, 2);
    CHANNELS(32I, _INTEGER, GL_INT, CL_SIGNED_INT32, 4);
    CHANNELS(8UI, _INTEGER, GL_UNSIGNED_BYTE, CL_UNSIGNED_INT8, 1);
    CHANNELS(16UI, _INTEGER, GL_UNSIGNED_SHORT, CL_UNSIGNED_INT16, 2);
    CHANNELS(32UI, _INTEGER, GL_UNSIGNED_INT, CL_UNSIGNED_INT32, 4);
    GLenum targets[][2] = {{GL_TEXTURE_1D, 1}, {GL_TEXTURE_1D_ARRAY, 2}, {GL_TEXTURE_CUBE_MAP_NEGATIVE_Y, 2},
                           {GL_TEXTURE_2D_ARRAY, 3}, {GL_TEXTURE_3D, 3}};
    for (int i = 0; i < 5; i++)
        round_trip(targets[i][0], targets[i][1], GL_RGBA, GL_RGBA, GL_UNSIGNED_BYTE, CL_UNORM_INT8, 4);
}

CASE(copies_neither_heed_nor_change_the_state_of_gl) {
    cl_mem image = shared_frame(1);
    GLint frame, value;
    GLuint buffer, other;
    glGetIntegerv(GL_TEXTURE_BINDING_2D, &frame);
    other = new_texture(GL_TEXTURE_2D);
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_PIXEL_PACK_BUFFER, buffer);
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, buffer);
    GLenum state[][2] = {{GL_PACK_ROW_LENGTH, 300}, {GL_PACK_SKIP_ROWS, 1}, {GL_PACK_SKIP_PIXELS, 2},
                         {GL_UNPACK_ROW_LENGTH, 7}, {GL_UNPACK_SKIP_ROWS, 3}, {GL_UNPACK_SKIP_PIXELS, 4},
                         {GL_PACK_ALIGNMENT, 8}, {GL_TEXTURE_BINDING_2D, other},
                         {GL_PIXEL_PACK_BUFFER_BINDING, buffer}, {GL_PIXEL_UNPACK_BUFFER_BINDING, buffer}};
    for (int i = 0; i < 7; i++)
        glPixelStorei(state[i][0], state[i][1]);
    ACQUIRE(image);
    OK(clEnqueueCopyImageToBuffer(queue, image, own, origin, region, 0, NO_EVENTS));
    OK(clEnqueueCopyBufferToImage(queue, plain, image, 0, origin, region, NO_EVENTS));
    RELEASE(image);
    for (int i = 0; i < 10; i++) {
        GL(glGetIntegerv(state[i][0], &value));
        CHECK((GLenum)value == state[i][1]);
    }
    for (int i = 0; i < 3; i++)
        glPixelStorei(state[i][0], 0);
    glBindBuffer(GL_PIXEL_PACK_BUFFER, 0);
    glBindTexture(GL_TEXTURE_2D, frame);
    CHECK(holds(view, 0, paint(1), BYTES) && texture_holds(7));
}

CASE(copies_keep_what_a_peer_writes_elsewhere_in_a_buffer) {
    cl_mem shared;
    gl_surface(&shared);
    ACQUIRE(shared);
    OK(clEnqueueWriteBuffer(queue, shared, CL_TRUE, 4096, 4, "ours", NO_EVENTS));
    CHECK(gpufs_buffer_write(view, 0, "peer", 4) == GPUFS_OK && gpufs_buffer_write(view, 8192, "peer", 4) == GPUFS_OK);
    RELEASE(shared);
    CHECK(holds(view, 0, "peer", 4) && holds(view, 4096, "ours", 4) && holds(view, 8192, "peer", 4));
}

CASE(copies_keep_what_a_peer_writes_between_two_changes) {
    cl_mem shared;
    gl_surface(&shared);
    ACQUIRE(shared);
    OK(clEnqueueWriteBuffer(queue, shared, CL_TRUE, 0, 4, "ours", NO_EVENTS));
    OK(clEnqueueWriteBuffer(queue, shared, CL_TRUE, 8192, 4, "ours", NO_EVENTS));
    CHECK(gpufs_buffer_write(view, 4096, "peer", 4) == GPUFS_OK);
    RELEASE(shared);
    CHECK(holds(view, 0, "ours", 4) && holds(view, 4096, "peer", 4) && holds(view, 8192, "ours", 4));
}

CASE(copies_behind_a_failed_wait_leave_the_texture) {
    cl_mem image = shared_frame(1);
    CHECK(setenv("GPUFS_DIRECTGMA_TIMEOUT", "0.01", 1) == 0);
    cl_mem silent = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, BYTES, NULL, NULL);
    ACQUIRE(image);
    OK(clEnqueueWaitSignalAMD(queue, silent, 1, NO_EVENTS));
    clEnqueueCopyBufferToImage(queue, silent, image, 0, origin, region, NO_EVENTS);
    CHECK(clEnqueueReleaseGLObjects(queue, 1, &image, NO_EVENTS) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    CHECK(clFinish(queue) == CL_OUT_OF_RESOURCES && texture_holds(1));
}

CASE(copies_refuse) {
    cl_mem image = shared_frame(1), shared;
    GLuint name = new_texture(GL_TEXTURE_2D);
    REFUSES(CL_INVALID_GL_OBJECT, clCreateFromGLBuffer, CL_MEM_READ_ONLY, 77);
    REFUSES(CL_INVALID_GL_OBJECT, clCreateFromGLTexture, CL_MEM_READ_ONLY, GL_TEXTURE_2D, 0, 77);
    REFUSES(CL_INVALID_GL_OBJECT, clCreateFromGLTexture, CL_MEM_READ_ONLY, GL_TEXTURE_2D, 0, name);
    GL(glTexImage2D(GL_TEXTURE_2D, 0, GL_RGB8, 4, 4, 0, GL_RGB, GL_UNSIGNED_BYTE, NULL));
    REFUSES(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, clCreateFromGLTexture, CL_MEM_READ_ONLY, GL_TEXTURE_2D, 0, name);
    REFUSES(CL_INVALID_MIP_LEVEL, clCreateFromGLTexture, CL_MEM_READ_ONLY, GL_TEXTURE_2D, -1, name);
    REFUSES(CL_INVALID_VALUE, clCreateFromGLTexture, CL_MEM_READ_ONLY, GL_TEXTURE_2D_MULTISAMPLE, 0, name);
    REFUSES(CL_INVALID_VALUE, clCreateFromGLTexture, CL_MEM_USE_HOST_PTR, GL_TEXTURE_2D, 0, name);
    REFUSES(CL_INVALID_OPERATION, clCreateFromGLRenderbuffer, CL_MEM_READ_ONLY, 1);
    CHECK(clEnqueueAcquireGLObjects(queue, 1, &plain, NO_EVENTS) == CL_INVALID_GL_OBJECT);
    CHECK(clEnqueueAcquireGLObjects(queue, 1, NULL, NO_EVENTS) == CL_INVALID_VALUE);

    gl_surface(&shared);
    CHECK(glMapBufferRange(GL_BUS_ADDRESSABLE_MEMORY_AMD, 0, 4, GL_MAP_READ_BIT));
    CHECK(clEnqueueAcquireGLObjects(queue, 1, &shared, NO_EVENTS) == CL_INVALID_GL_OBJECT);
    OK(clGetGLObjectInfo(image, NULL, &name));
    glBindTexture(GL_TEXTURE_2D, name);
    GL(glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, 2 * WIDTH, HEIGHT, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL));
    CHECK(clEnqueueAcquireGLObjects(queue, 1, &image, NO_EVENTS) == CL_INVALID_GL_OBJECT);
#ifndef WITH_GLX
    new_context(EGL_NO_CONTEXT);
    CHECK(clEnqueueAcquireGLObjects(queue, 1, &image, NO_EVENTS) == CL_INVALID_OPERATION);
#endif
}

int main(int argc, char **argv) {
    static char extensions[1 << 14];
    clGetGLContextInfoKHR_fn clGetGLContextInfoKHR;
    CHECK(argc == 2);
    start_gl();
    start_opencl();
#ifdef WITH_GLX
    intptr_t list[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, CL_GL_CONTEXT_KHR, (intptr_t)glXGetCurrentContext(),
                       CL_GLX_DISPLAY_KHR, (intptr_t)glXGetCurrentDisplay(), 0};
#else
    intptr_t list[] = {CL_CONTEXT_PLATFORM, (intptr_t)platform, CL_GL_CONTEXT_KHR, (intptr_t)eglGetCurrentContext(),
                       CL_EGL_DISPLAY_KHR, (intptr_t)display, 0};
#endif
    memcpy(properties, list, sizeof list);
    LOAD(clGetGLContextInfoKHR);
    OK(clGetGLContextInfoKHR(properties, CL_CURRENT_DEVICE_FOR_GL_CONTEXT_KHR, sizeof device, &device, NULL));
    OK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL));
    CHECK(strstr(extensions, "cl_khr_gl_sharing"));
    CHECK(context = clCreateContext(properties, 1, &device, NULL, NULL, NULL));
    CHECK(queue = clCreateCommandQueue(context, device, 0, NULL));
    CHECK(plain = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, (void *)paint(7), NULL));
    CHECK(own = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, BYTES, NULL, NULL));
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_TRUE, &address, NO_EVENTS));
    CHECK(view = window(BYTES, address.surface_bus_address, address.marker_bus_address));
    return run_case(argv[1]);
}
