/* The error table of cl_amd_bus_addressable_memory, a case for each row. */

#include "opencl_pair.h"

/* AMD's header has this, which is negative. */
#define SIGNED_EXTERNAL ((cl_mem_flags)INT32_MIN)

static char host[BYTES];

static cl_int creating(cl_mem_flags flags, size_t size, void *pointer) {
    cl_int code = 1;
    cl_mem made = clCreateBuffer(context, flags, size, pointer, &code);
    CHECK((made != NULL) == (code == CL_SUCCESS));
    if (made)
        OK(clReleaseMemObject(made));
    return code;
}

CASE(bus_addressable_with_a_host_pointer_flag) {
    CHECK(creating(OWN | CL_MEM_USE_HOST_PTR, BYTES, host) == CL_INVALID_VALUE);
    CHECK(creating(OWN | CL_MEM_ALLOC_HOST_PTR, BYTES, NULL) == CL_INVALID_VALUE);
    OK(creating(OWN | CL_MEM_COPY_HOST_PTR, BYTES, host));
}

CASE(external_with_a_host_pointer_or_reading_flag) {
    cl_mem_flags bad[] = {CL_MEM_USE_HOST_PTR, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR,
                          CL_MEM_READ_WRITE,   CL_MEM_READ_ONLY,      OWN};
    OK(clReleaseMemObject(external));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        CHECK(creating(SIGNED_EXTERNAL | bad[i], BYTES, &address) == CL_INVALID_VALUE);
    OK(creating(SIGNED_EXTERNAL | CL_MEM_WRITE_ONLY, BYTES, &address));
}

CASE(external_with_null_zero_or_unaligned_addresses) {
    cl_ulong surface = address.surface_bus_address, marker = address.marker_bus_address;
    cl_bus_address_amd bad[] = {{0, marker}, {surface, 0}, {surface + 256, marker}, {surface, marker + 8}};
    CHECK(creating(EXTERNAL, BYTES, NULL) == CL_INVALID_HOST_PTR);
    for (int i = 0; i < 4; i++)
        CHECK(creating(EXTERNAL, BYTES, &bad[i]) == CL_INVALID_HOST_PTR);
}

CASE(an_address_that_cannot_be_mapped) {
    cl_bus_address_amd nothing = {0x1000, 0x2000}, wrong_marker = {address.surface_bus_address, 0x2000};
    OK(clReleaseMemObject(external));
    CHECK(creating(EXTERNAL, BYTES, &nothing) == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    CHECK(creating(EXTERNAL, BYTES, &wrong_marker) == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    CHECK(creating(EXTERNAL, BYTES + 4096, &address) == CL_MEM_OBJECT_ALLOCATION_FAILURE);
}

CASE(no_bus_memory_left) {
    CHECK(creating(OWN, (size_t)1 << 60, NULL) == CL_OUT_OF_HOST_MEMORY);
    CHECK(creating(OWN, SIZE_MAX, NULL) == CL_OUT_OF_HOST_MEMORY);
}

CASE(in_use_by_another_process) {
    OK(clReleaseMemObject(external));
    FILE *writer = start_writer("hold");
    CHECK(creating(EXTERNAL, BYTES, &address) == CL_OUT_OF_RESOURCES);
    CHECK(pclose(writer) == 0);
    OK(creating(EXTERNAL, BYTES, &address));
}

CASE(a_second_import) {
    CHECK(creating(EXTERNAL, BYTES, &address) == CL_OUT_OF_RESOURCES);
    OK(clRetainMemObject(external));
    OK(clReleaseMemObject(external));
    CHECK(creating(EXTERNAL, BYTES, &address) == CL_OUT_OF_RESOURCES);
    OK(clReleaseMemObject(external));
    OK(creating(EXTERNAL, BYTES, &address));
}

CASE(reading_an_external_buffer) {
    size_t zero[3] = {0}, region[3] = {4, 1, 1};
    cl_mem image = clCreateImage2D(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, 4, 1, 0, NULL, NULL);
    cl_int codes[] = {
        clEnqueueReadBuffer(queue, external, CL_TRUE, 0, 4, host, NO_EVENTS),
        clEnqueueReadBufferRect(queue, external, CL_TRUE, zero, zero, region, 0, 0, 0, 0, host, NO_EVENTS),
        clEnqueueCopyBuffer(queue, external, plain, 0, 0, 4, NO_EVENTS),
        clEnqueueCopyBufferRect(queue, external, plain, zero, zero, region, 0, 0, 0, 0, NO_EVENTS),
        clEnqueueCopyBufferToImage(queue, external, image, 0, zero, region, NO_EVENTS),
    };
    for (int i = 0; i < 5; i++)
        CHECK(codes[i] == CL_INVALID_OPERATION);
}

CASE(a_sub_buffer_of_either_kind) {
    cl_buffer_region region = {0, 1024};
    cl_int code;
    CHECK(!clCreateSubBuffer(own, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code) && code == CL_INVALID_VALUE);
    CHECK(!clCreateSubBuffer(external, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code) && code == CL_INVALID_VALUE);
    CHECK(clCreateSubBuffer(plain, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &code));
}

CASE(mapping_an_external_buffer) {
    cl_int code;
    CHECK(!clEnqueueMapBuffer(queue, external, CL_TRUE, CL_MAP_WRITE, 0, 4, NO_EVENTS, &code));
    CHECK(code == CL_INVALID_OPERATION);
}

CASE(a_wait_or_write_on_the_wrong_kind) {
    cl_mem not_own[] = {external, plain, NULL}, not_external[] = {own, plain, NULL};
    for (int i = 0; i < 3; i++) {
        CHECK(clEnqueueWaitSignalAMD(queue, not_own[i], 0, NO_EVENTS) == CL_INVALID_MEM_OBJECT);
        CHECK(clEnqueueWriteSignalAMD(queue, not_external[i], 1, 0, NO_EVENTS) == CL_INVALID_MEM_OBJECT);
    }
}

CASE(an_offset_too_large) {
    cl_ulong offsets[] = {BYTES, BYTES + 8192, UINT64_MAX};
    for (int i = 0; i < 3; i++)
        CHECK(clEnqueueWriteSignalAMD(queue, external, 1, offsets[i], NO_EVENTS) == CL_INVALID_BUFFER_SIZE);
    OK(clFinish(queue));
    CHECK(get_marker(view) == 0);
}

CASE(an_offset_with_no_marker) {
    CHECK(clEnqueueWriteSignalAMD(queue, external, 1, 8, NO_EVENTS) == CL_INVALID_VALUE);
    OK(clEnqueueWriteSignalAMD(queue, external, 2, address.marker_bus_address, NO_EVENTS));
    OK(clFinish(queue));
    CHECK(get_marker(view) == 2);
}

CASE(making_resident_a_wrong_or_null_list) {
    cl_mem lists[][2] = {{own, plain}, {own, external}, {own, NULL}};
    cl_bus_address_amd out[2] = {{1, 1}, {1, 1}};
    for (int i = 0; i < 3; i++)
        CHECK(clEnqueueMakeBuffersResidentAMD(queue, 2, lists[i], CL_TRUE, out, NO_EVENTS) == CL_INVALID_MEM_OBJECT);
    CHECK(out[0].surface_bus_address == 0 && out[1].marker_bus_address == 0);
    CHECK(clEnqueueMakeBuffersResidentAMD(queue, 1, NULL, CL_TRUE, out, NO_EVENTS) == CL_INVALID_MEM_OBJECT);
}

CASE(making_resident_with_no_output_or_no_buffers) {
    CHECK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_TRUE, NULL, NO_EVENTS) == CL_INVALID_VALUE);
    CHECK(clEnqueueMakeBuffersResidentAMD(queue, 0, &own, CL_TRUE, &address, NO_EVENTS) == CL_INVALID_VALUE);
}

static void all_three_give(cl_int code, cl_command_queue on, cl_uint count, const cl_event *waits) {
    CHECK(clEnqueueWaitSignalAMD(on, own, 0, count, waits, NULL) == code);
    CHECK(clEnqueueWriteSignalAMD(on, external, 1, 0, count, waits, NULL) == code);
    CHECK(clEnqueueMakeBuffersResidentAMD(on, 1, &own, CL_TRUE, &address, count, waits, NULL) == code);
}

CASE(a_bad_queue) { all_three_give(CL_INVALID_COMMAND_QUEUE, NULL, 0, NULL); }

CASE(a_queue_of_another_context) {
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    all_three_give(CL_INVALID_CONTEXT, clCreateCommandQueue(other, device, 0, NULL), 0, NULL);
}

CASE(a_bad_wait_list) {
    cl_event null = NULL;
    all_three_give(CL_INVALID_EVENT_WAIT_LIST, queue, 1, NULL);
    all_three_give(CL_INVALID_EVENT_WAIT_LIST, queue, 0, &null);
    all_three_give(CL_INVALID_EVENT_WAIT_LIST, queue, 1, &null);
}

CASE(what_any_buffer_is_refused_for) {
    cl_int code;
    CHECK(creating(OWN, 0, NULL) == CL_INVALID_BUFFER_SIZE);
    CHECK(creating(OWN, BYTES, host) == CL_INVALID_HOST_PTR);
    CHECK(creating(OWN | CL_MEM_COPY_HOST_PTR, BYTES, NULL) == CL_INVALID_HOST_PTR);
    CHECK(creating(OWN | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY, BYTES, NULL) == CL_INVALID_VALUE);
    CHECK(!clCreateBuffer(NULL, OWN, BYTES, NULL, &code) && code == CL_INVALID_CONTEXT);
    CHECK(!clCreateBufferWithProperties(context, (cl_mem_properties[]){1, 1, 0}, OWN, BYTES, NULL, &code));
    CHECK(code == CL_INVALID_PROPERTY && clCreateBufferWithProperties(context, NULL, OWN, BYTES, NULL, &code));
}
