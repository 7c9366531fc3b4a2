/* How the OpenCL layer behaves. Each case holds with and without copies. */

#include <pthread.h>

#include "opencl_pair.h"

static uint32_t got[PIXELS];

static cl_int number(cl_event event, cl_event_info name) {
    cl_int value;
    OK(clGetEventInfo(event, name, sizeof value, &value, NULL));
    return value;
}

static void receive(cl_command_queue on, cl_uint value) {
    OK(clEnqueueWaitSignalAMD(on, own, value, NO_EVENTS));
    OK(clEnqueueReadBuffer(on, own, CL_TRUE, 0, BYTES, got, NO_EVENTS));
}

/* Adds 1 to every `step`th byte. */
static void count_up(cl_command_queue on, cl_mem mem, cl_uint first, cl_uint step, cl_event *event) {
    static cl_kernel kernel;
    size_t items = BYTES / step;
    if (!kernel) {
        const char *text = "kernel void up(global uchar *a, uint first, uint step) {"
                           " a[first + step * get_global_id(0)]++; }";
        cl_program built = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
        OK(clBuildProgram(built, 0, NULL, NULL, NULL, NULL));
        CHECK(kernel = clCreateKernel(built, "up", NULL));
    }
    OK(clSetKernelArg(kernel, 0, sizeof mem, &mem));
    OK(clSetKernelArg(kernel, 1, sizeof first, &first));
    OK(clSetKernelArg(kernel, 2, sizeof step, &step));
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, 0, NULL, event));
}

/* It has 256 pixels of 4 bytes. */
static cl_mem new_image_of_own(void) {
    cl_image_desc store = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = 256, .buffer = own};
    return clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8}, &store, NULL, NULL);
}

CASE(every_read_sees_the_peer_with_no_marker) {
    size_t zero[3] = {0}, region[3] = {BYTES / 4, 4, 1}, row[3] = {256, 1, 1};
    cl_mem image = new_image_of_own();
    for (int way = 0; way < 6; way++) {
        CHECK(gpufs_buffer_write(view, 0, paint(2 + way), BYTES) == GPUFS_OK);
        if (way == 0) {
            OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, BYTES, got, NO_EVENTS));
        } else if (way == 1) {
            OK(clEnqueueReadBufferRect(queue, own, CL_TRUE, zero, zero, region, 0, 0, 0, 0, got, NO_EVENTS));
        } else if (way == 2) {
            void *mapped = clEnqueueMapBuffer(queue, own, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS, NULL);
            memcpy(got, mapped, BYTES);
            OK(clEnqueueUnmapMemObject(queue, own, mapped, NO_EVENTS));
        } else if (way == 3) {
            OK(clEnqueueReadImage(queue, image, CL_TRUE, zero, row, 0, 0, got, NO_EVENTS));
        } else {
            if (way == 4)
                OK(clEnqueueCopyBuffer(queue, own, plain, 0, 0, BYTES, NO_EVENTS));
            else
                run_kernel(own, plain, PIXELS);
            OK(clEnqueueReadBuffer(queue, plain, CL_TRUE, 0, BYTES, got, NO_EVENTS));
        }
        CHECK(memcmp(got, paint(2 + way), way == 3 ? 1024 : BYTES) == 0);
    }
}

CASE(kernels_and_the_peer_keep_each_others_bytes) {
    static unsigned char model[BYTES];
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    for (cl_uint turn = 0; turn < 4; turn++) {
        model[4 * turn + 1] = 99;
        CHECK(gpufs_buffer_write(view, 4 * turn + 1, &model[4 * turn + 1], 1) == GPUFS_OK);
        count_up(queue, own, 0, 4, NULL);
        count_up(other, own, 2, 400, NULL);
        OK(clFinish(other));
        for (size_t i = 0; i < BYTES / 4; i++)
            model[4 * i]++;
        for (size_t i = 0; i < BYTES / 400; i++)
            model[400 * i + 2]++;
        receive(queue, 0);
        CHECK(memcmp(got, model, BYTES) == 0 && holds(view, 0, model, BYTES));
    }
    /* A frame that repeats the last one still arrives, though the receiver has written in between. */
    for (int turn = 0; turn < 2; turn++) {
        CHECK(gpufs_buffer_write(view, 0, paint(2), BYTES) == GPUFS_OK);
        run_kernel(plain, external, PIXELS);
        OK(clFinish(queue));
        CHECK(holds(view, 0, paint(1), BYTES));
    }
}

CASE(an_image_and_its_buffer_are_one_memory) {
    static char model[BYTES];
    size_t origin[3] = {10}, region[3] = {20, 1, 1};
    cl_mem image = new_image_of_own();
    memcpy(model, paint(1), BYTES);
    OK(clEnqueueCopyBuffer(queue, plain, own, 0, 0, BYTES, NO_EVENTS));
    OK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, region, 0, 0, memset(model + 40, 7, 80), NO_EVENTS));
    OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, BYTES, got, NO_EVENTS));
    CHECK(memcmp(got, model, BYTES) == 0);
    OK(clReleaseMemObject(own));
    CHECK(gpufs_buffer_write(view, 40, paint(2), 80) == GPUFS_OK);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, got, NO_EVENTS));
    CHECK(memcmp(got, paint(2), 80) == 0);
    OK(clReleaseMemObject(image));
    while (window(BYTES, address.surface_bus_address, address.marker_bus_address))
        usleep(1000);
}

CASE(images_of_a_buffer_share_one_store) {
    cl_mem stores[2];
    for (int i = 0; i < 2; i++) {
        cl_mem image = new_image_of_own();
        OK(clGetImageInfo(image, CL_IMAGE_BUFFER, sizeof *stores, &stores[i], NULL));
    }
    CHECK(stores[0] && stores[0] == stores[1]);
}

CASE(queries_hide_the_layer) {
    cl_mem_flags flags;
    size_t size;
    void *pointer;
    cl_name_version names[256];
    OK(clGetMemObjectInfo(own, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
    CHECK(flags == OWN);
    OK(clGetMemObjectInfo(external, CL_MEM_FLAGS, sizeof flags, &flags, &size));
    CHECK(flags == EXTERNAL && size == sizeof flags);
    CHECK(clGetMemObjectInfo(own, CL_MEM_FLAGS, 4, &flags, NULL) == CL_INVALID_VALUE);
    OK(clGetMemObjectInfo(own, CL_MEM_HOST_PTR, sizeof pointer, &pointer, NULL));
    OK(clGetMemObjectInfo(own, CL_MEM_SIZE, sizeof size, &size, NULL));
    CHECK(pointer == NULL && size == BYTES);
    OK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS_WITH_VERSION, sizeof names, names, &size));
    CHECK(strcmp(names[size / sizeof *names - 1].name, "cl_amd_bus_addressable_memory") == 0);
    CHECK(clGetExtensionFunctionAddress("clEnqueueWaitSignalAMD") == (void *)clEnqueueWaitSignalAMD);
}

CASE(events_have_their_types_and_order) {
    cl_command_queue other = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    cl_event go = clCreateUserEvent(context, NULL), resident, copied, written, waited;
    cl_ulong start, end;
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_FALSE, &address, 0, NULL, &resident));
    OK(clEnqueueWaitSignalAMD(queue, own, 0x80000000u, 1, &resident, &waited));
    OK(clEnqueueCopyBuffer(other, plain, external, 0, 0, BYTES, 0, NULL, &copied));
    OK(clEnqueueWriteSignalAMD(other, external, 0xfffffff0u, 0, 1, &go, &written));
    set_marker(view, 0x7fffffff);
    usleep(50000);
    CHECK(number(waited, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE && get_marker(view) == 0x7fffffff);
    OK(clSetUserEventStatus(go, CL_COMPLETE));
    OK(clWaitForEvents(1, &waited));
    CHECK(get_marker(view) == 0xfffffff0u && holds(view, 0, paint(1), BYTES));

    OK(clRetainEvent(waited));
    OK(clReleaseEvent(waited));
    CHECK(number(waited, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_WAIT_SIGNAL_AMD);
    CHECK(number(written, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_WRITE_SIGNAL_AMD);
    CHECK(number(resident, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_MAKE_BUFFERS_RESIDENT_AMD);
    CHECK(number(copied, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_COPY_BUFFER);
    OK(clGetEventProfilingInfo(copied, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    OK(clGetEventProfilingInfo(copied, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(start <= end);
}

CASE(a_marker_is_never_late) {
    for (cl_uint value = 1; value <= 1000; value++) {
        OK(clEnqueueFillBuffer(queue, external, &value, 4, 64, 4, NO_EVENTS));
        OK(clEnqueueWriteSignalAMD(queue, external, value, 0, NO_EVENTS));
        OK(clFinish(queue));
        CHECK(get_marker(view) == value && holds(view, 64, &value, 4));
    }
}

CASE(a_wait_for_0_follows_its_wait_list) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_event written;
    OK(clEnqueueWriteBuffer(queue, own, CL_TRUE, 0, BYTES, paint(2), NO_EVENTS));
    OK(clEnqueueCopyBuffer(other, plain, external, 0, 0, BYTES, NO_EVENTS));
    OK(clEnqueueWriteSignalAMD(other, external, 0, 0, 0, NULL, &written));
    OK(clEnqueueWaitSignalAMD(queue, own, 0, 1, &written, NULL));
    OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, BYTES, got, NO_EVENTS));
    CHECK(memcmp(got, paint(1), BYTES) == 0);
}

CASE(out_of_order_a_write_passes_a_wait) {
    cl_command_queue loose = clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    cl_event waited, copied;
    OK(clEnqueueWaitSignalAMD(loose, own, 1, 0, NULL, &waited));
    OK(clEnqueueCopyBuffer(loose, plain, external, 0, 0, BYTES, 0, NULL, &copied));
    OK(clEnqueueWriteSignalAMD(loose, external, 1, 0, 1, &copied, NULL));
    OK(clEnqueueReadBuffer(loose, own, CL_TRUE, 0, BYTES, got, 1, &waited, NULL));
    CHECK(memcmp(got, paint(1), BYTES) == 0);
    OK(clFinish(loose));
}

/* Both ends write parts, in every way that says where, and the result is that of one memory. */
CASE(partial_writes_leave_the_rest) {
    static char model[BYTES];
    unsigned seed = 7;
    for (cl_uint turn = 1; turn <= 120; turn++) {
        const char *data = (const char *)paint(turn % 3), *ones = (const char *)&(uint32_t){~turn};
        size_t at = rand_r(&seed) % 20 * 400, len = 4 + rand_r(&seed) % 200 * 4;
        size_t zero[3] = {0}, origin[3] = {8, 1, at / 4000}, region[3] = {12, 3, 2};
        cl_mem to = rand_r(&seed) % 2 ? own : external;
        int way = rand_r(&seed) % 5;
        if (way == 0) {
            OK(clEnqueueWriteBuffer(queue, to, CL_TRUE, at, len, data, NO_EVENTS));
        } else if (way == 1) {
            char *mapped = clEnqueueMapBuffer(queue, own, CL_TRUE, CL_MAP_WRITE, at, len, NO_EVENTS, NULL);
            OK(clEnqueueUnmapMemObject(queue, own, memcpy(mapped, data, len), NO_EVENTS));
        } else if (way == 2) {
            CHECK(gpufs_buffer_write(view, at, data, len) == GPUFS_OK);
        } else if (way == 3) {
            OK(clEnqueueFillBuffer(queue, to, ones, 4, at, len, NO_EVENTS));
        } else {
            OK(clEnqueueWriteBufferRect(queue, to, CL_TRUE, origin, zero, region, 100, 1000, 0, 0, data, NO_EVENTS));
        }
        for (size_t i = 0; i < (way == 4 ? 72 : len); i++)
            model[way == 4 ? (origin[2] + i / 36) * 1000 + (1 + i / 12 % 3) * 100 + 8 + i % 12 : at + i] =
                way == 3 ? ones[i % 4] : data[i];
        OK(clEnqueueWriteSignalAMD(queue, external, turn, 0, NO_EVENTS));
        receive(queue, turn);
        CHECK(memcmp(got, model, BYTES) == 0 && holds(view, 0, model, BYTES));
    }
}

CASE(an_import_may_round_its_size_up) {
    for (uint32_t flags = 0; flags <= GPUFS_BUFFER_HOST; flags++) {
        gpufs_buffer *peer;
        gpufs_bus_address at;
        CHECK(gpufs_buffer_create(bus(), 5001, flags, &peer) == GPUFS_OK);
        CHECK(gpufs_buffer_address(peer, &at) == GPUFS_OK);
        cl_mem rounded = clCreateBuffer(context, EXTERNAL, 8192, &(cl_bus_address_amd){at.surface, at.marker}, NULL);
        OK(clEnqueueCopyBuffer(queue, plain, rounded, 0, 0, 8192, NO_EVENTS));
        OK(clEnqueueWriteSignalAMD(queue, rounded, 1, 0, NO_EVENTS));
        OK(clFinish(queue));
        CHECK(get_marker(peer) == 1 && holds(peer, 0, paint(1), 5001));
    }
    CHECK(window((BYTES + 4095) & ~4095, address.surface_bus_address, address.marker_bus_address));
}

CASE(an_import_may_start_at_a_later_page) {
    static const char zeroes[8192];
    cl_bus_address_amd later = {address.surface_bus_address + sizeof zeroes, address.marker_bus_address};
    cl_mem part = clCreateBuffer(context, EXTERNAL, 5000, &later, NULL), parent;
    OK(clEnqueueCopyBuffer(queue, plain, part, 0, 0, 5000, NO_EVENTS));
    OK(clGetMemObjectInfo(part, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof parent, &parent, NULL));
    OK(clFinish(queue));
    CHECK(!parent && holds(view, 0, zeroes, sizeof zeroes) && holds(view, sizeof zeroes, paint(1), 5000));
}

CASE(released_buffers_leave_no_descriptors) {
    int before = 0;
    for (int turn = 0; turn <= 20; turn++) {
        cl_mem mem = clCreateBuffer(context, OWN | CL_MEM_COPY_HOST_PTR, BYTES, (void *)paint(2), NULL);
        OK(clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, BYTES, got, NO_EVENTS));
        OK(clReleaseMemObject(mem));
        CHECK(memcmp(got, paint(2), BYTES) == 0);
        before = turn ? before : count_descriptors();
    }
    CHECK(count_descriptors() < before + 10);
}

SPECIAL_CASE(more_than_a_gpu_holds_comes_and_goes) {
    for (int turn = 0; turn < 200; turn++) {
        cl_mem mem = clCreateBuffer(context, OWN, 1 << 30, NULL, NULL);
        OK(clEnqueueCopyBuffer(queue, plain, mem, 0, 0, BYTES, NO_EVENTS));
        OK(clFinish(queue));
        OK(clReleaseMemObject(mem));
    }
}

static void *send_frames(void *unused) {
    cl_context own_context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue own_queue = clCreateCommandQueue(own_context, device, 0, NULL);
    cl_mem target = clCreateBuffer(own_context, EXTERNAL, BYTES, &address, NULL);
    for (cl_uint value = 1; value <= 200; value++) {
        OK(clEnqueueFillBuffer(own_queue, target, &value, 4, 4 * value, 4, NO_EVENTS));
        OK(clEnqueueWriteSignalAMD(own_queue, target, value, 0, NO_EVENTS));
    }
    /* What is enqueued still happens. */
    OK(clReleaseMemObject(target));
    OK(clReleaseCommandQueue(own_queue));
    OK(clReleaseContext(own_context));
    return unused;
}

CASE(two_threads_and_two_contexts) {
    pthread_t sender;
    OK(clReleaseMemObject(external));
    CHECK(pthread_create(&sender, NULL, send_frames, NULL) == 0);
    for (cl_uint value = 1; value <= 200; value++) {
        receive(queue, value);
        CHECK(got[value] == value);
    }
    CHECK(pthread_join(sender, NULL) == 0);
}

CASE(a_released_buffer_leaves_the_bus) {
    receive(queue, 0);
    OK(clReleaseMemObject(own));
    while (window(BYTES, address.surface_bus_address, address.marker_bus_address))
        usleep(1000);
    OK(clEnqueueWriteSignalAMD(queue, external, 1, 0, NO_EVENTS));
    CHECK(clFinish(queue) == CL_OUT_OF_RESOURCES);
    OK(clFinish(queue));
}

static void CL_CALLBACK note_end(cl_context ended, void *place) {
    (void)ended;
    __atomic_store_n((cl_int *)place, 1, __ATOMIC_SEQ_CST);
}

CASE(the_layer_lets_a_context_end) {
    cl_int has_ended = 0;
    OK(clSetContextDestructorCallback(context, note_end, &has_ended));
    OK(clEnqueueWriteSignalAMD(queue, external, 1, 0, NO_EVENTS));
    receive(queue, 1);
    for (int i = 0; i < 3; i++)
        OK(clReleaseMemObject((cl_mem[]){own, external, plain}[i]));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
    while (!__atomic_load_n(&has_ended, __ATOMIC_SEQ_CST))
        usleep(1000);
}

static void CL_CALLBACK note(cl_event event, cl_int status, void *place) {
    (void)event;
    __atomic_store_n((cl_int *)place, status, __ATOMIC_SEQ_CST);
}

CASE(a_dead_writer_fails_the_wait_and_what_follows) {
    gpufs_buffer *next;
    gpufs_bus_address at;
    CHECK(gpufs_buffer_create(bus(), BYTES, 0, &next) == GPUFS_OK && gpufs_buffer_address(next, &at) == GPUFS_OK);
    cl_mem onward = clCreateBuffer(context, EXTERNAL, BYTES, &(cl_bus_address_amd){at.surface, at.marker}, NULL);
    OK(clReleaseMemObject(external));
    for (cl_uint turn = 1; turn <= 2; turn++) {
        cl_event waited;
        cl_int told = 1;
        FILE *writer = start_writer(turn == 1 ? "die" : "fail");
        OK(clEnqueueWaitSignalAMD(queue, own, turn + 1, 0, NULL, &waited));
        OK(clSetEventCallback(waited, CL_COMPLETE, note, &told));
        OK(clEnqueueWriteSignalAMD(queue, onward, 1, 0, NO_EVENTS));
        CHECK(pclose(writer) != 0);
        CHECK(clWaitForEvents(1, &waited) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        CHECK(number(waited, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_OUT_OF_RESOURCES);
        CHECK(!clEnqueueMapBuffer(queue, own, CL_TRUE, CL_MAP_READ, 0, 4, NO_EVENTS, NULL));
        CHECK(clFinish(queue) == CL_OUT_OF_RESOURCES && get_marker(next) == 0);
        while (__atomic_load_n(&told, __ATOMIC_SEQ_CST) == 1)
            usleep(1000);
        CHECK(told == CL_OUT_OF_RESOURCES);
        /* Its last value still counts. */
        receive(queue, turn);
    }
}

static void nothing_follows_a_failure_on(cl_command_queue failing) {
    cl_event waited;
    cl_bus_address_amd at;
    cl_mem next = clCreateBuffer(context, OWN, BYTES, NULL, NULL);
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &next, CL_TRUE, &at, NO_EVENTS));
    cl_mem onward = clCreateBuffer(context, EXTERNAL, BYTES, &at, NULL);
    OK(clReleaseMemObject(external));
    FILE *writer = start_writer("die");
    OK(clEnqueueWaitSignalAMD(failing, own, 2, 0, NULL, &waited));
    OK(clEnqueueBarrierWithWaitList(failing, NO_EVENTS));
    CHECK(pclose(writer) != 0 && clWaitForEvents(1, &waited) != CL_SUCCESS);
    CHECK(clEnqueueCopyBuffer(failing, own, onward, 0, 0, BYTES, NO_EVENTS) != CL_SUCCESS);
    clEnqueueWriteSignalAMD(failing, onward, 1, 0, NO_EVENTS);
    CHECK(clFinish(failing) == CL_OUT_OF_RESOURCES);
    CHECK(get_marker(window(BYTES, at.surface_bus_address, at.marker_bus_address)) == 0);
}

CASE(no_marker_is_written_after_a_refused_command) { nothing_follows_a_failure_on(queue); }

CASE(out_of_order_nothing_runs_behind_a_failed_wait_and_a_barrier) {
    nothing_follows_a_failure_on(clCreateCommandQueue(context, device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL));
}

CASE(a_mapping_that_invalidates_is_written_whole) {
    static const char zeroes[BYTES];
    void *mapped = clEnqueueMapBuffer(queue, own, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, BYTES, NO_EVENTS, NULL);
    CHECK(mapped && gpufs_buffer_write(view, 0, paint(2), BYTES) == GPUFS_OK);
    OK(clEnqueueUnmapMemObject(queue, own, memset(mapped, 0, BYTES), NO_EVENTS));
    OK(clFinish(queue));
    CHECK(holds(view, 0, zeroes, BYTES));
}

CASE(nothing_runs_behind_a_failed_wait) {
    cl_command_queue other = clCreateCommandQueue(context, device, 0, NULL);
    cl_event waited, counted;
    cl_int told = 1;
    static const char zeroes[BYTES];
    OK(clReleaseMemObject(external));
    FILE *writer = start_writer("die");
    OK(clEnqueueWaitSignalAMD(queue, own, 2, 0, NULL, &waited));
    OK(clEnqueueCopyBuffer(queue, own, plain, 0, 0, BYTES, NO_EVENTS));
    count_up(queue, plain, 0, 4, &counted);
    OK(clSetEventCallback(counted, CL_COMPLETE, note, &told));
    for (int i = 0; i < 20; i++)
        count_up(queue, i % 2 ? own : plain, 0, 4, NULL);
    OK(clEnqueueFillBuffer(other, plain, zeroes, 4, 0, BYTES, 1, &waited, NULL));
    CHECK(pclose(writer) != 0);
    CHECK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, BYTES, got, NO_EVENTS) ==
          CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    CHECK(clFinish(other) == CL_OUT_OF_RESOURCES);
    CHECK(clWaitForEvents(1, &counted) != CL_SUCCESS && number(counted, CL_EVENT_COMMAND_EXECUTION_STATUS) < 0);
    /* Nor does what comes later. */
    CHECK(clEnqueueFillBuffer(queue, plain, zeroes, 4, 0, BYTES, NO_EVENTS) != CL_SUCCESS);
    CHECK(clEnqueueFillBuffer(other, plain, zeroes, 4, 0, BYTES, 1, &waited, NULL) != CL_SUCCESS);
    CHECK(clFinish(queue) == CL_OUT_OF_RESOURCES);
    while (__atomic_load_n(&told, __ATOMIC_SEQ_CST) == 1)
        usleep(1000);
    OK(clEnqueueReadBuffer(queue, plain, CL_TRUE, 0, BYTES, got, NO_EVENTS));
    CHECK(told < 0 && memcmp(got, paint(1), BYTES) == 0 && holds(view, 0, zeroes, BYTES));
    count_up(queue, own, 0, 4, &counted);
    OK(clSetEventCallback(counted, CL_COMPLETE, note, &told));
    OK(clFinish(queue));
    while (__atomic_load_n(&told, __ATOMIC_SEQ_CST) != CL_COMPLETE)
        usleep(1000);
    CHECK(holds(view, 0, "\1", 1));
}

CASE(a_wait_outlasts_a_writer_that_exits_well) {
    OK(clReleaseMemObject(external));
    CHECK(pclose(start_writer("hold")) == 0);
    OK(clEnqueueWaitSignalAMD(queue, own, 2, NO_EVENTS));
    usleep(300000);
    CHECK(pclose(start_writer("hold")) == 0);
    OK(clFinish(queue));
}

CASE(exit_during_a_wait) {
    OK(clEnqueueWaitSignalAMD(queue, own, 1, NO_EVENTS));
    OK(clEnqueueWriteSignalAMD(queue, external, 1, 0, NO_EVENTS));
}

CASE(a_child_that_exits_disturbs_nothing) {
    receive(queue, 0);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(status_of(child) == 0);
    OK(clEnqueueWriteSignalAMD(queue, external, 1, 0, NO_EVENTS));
    receive(queue, 1);
    CHECK(clCreateBuffer(context, OWN, BYTES, NULL, NULL));
}
