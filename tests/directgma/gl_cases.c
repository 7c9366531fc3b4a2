/* How the GL shim behaves. Each case holds with and without copies. */

#include <gl.h>
#include <pthread.h>

#include "cases.h"

#define OWN GL_BUS_ADDRESSABLE_MEMORY_AMD
#define EXTERNAL GL_EXTERNAL_PHYSICAL_MEMORY_AMD
#define GIVES(call, error) CHECK(((call), glGetError() == (error)) && glGetError() == GL_NO_ERROR)
#define OK(call) GIVES(call, GL_NO_ERROR)

static GLuint own, external, plain;
static uint64_t surface, marker;
static gpufs_buffer *view;

static int has(GLenum target, const void *expected) {
    static char got[BYTES];
    OK(glGetBufferSubData(target, 0, BYTES, got));
    return memcmp(got, expected, BYTES) == 0;
}

static GLuint import(void) {
    GLuint name;
    glGenBuffers(1, &name);
    glBindBuffer(EXTERNAL, name);
    OK(glBufferBusAddressAMD(EXTERNAL, BYTES, surface, marker));
    return name;
}

static void make_both_ends(void) {
    glGenBuffers(1, &own);
    glBindBuffer(OWN, own);
    glBufferData(OWN, BYTES, NULL, GL_DYNAMIC_DRAW);
    OK(glMakeBuffersResidentAMD(1, &own, &surface, &marker));
    external = import();
    CHECK(view = window(BYTES, surface, marker));
}

CASE(only_an_external_copy_needs_a_marker) {
    CHECK(gpufs_buffer_write(view, 0, paint(2), BYTES) == GPUFS_OK);
    CHECK(has(OWN, paint(2)));
    OK(glWaitMarkerAMD(own, 0));
    CHECK(has(OWN, paint(2)));
    OK(glBufferSubData(EXTERNAL, 0, BYTES, paint(3)));
    glFinish();
    CHECK(holds(view, 0, paint(3), BYTES) == is_direct());
    OK(glWriteMarkerAMD(external, 0xfffffff0u, 0));
    CHECK(holds(view, 0, paint(3), BYTES) && get_marker(view) == 0xfffffff0u);
}

CASE(each_error) {
    uint64_t out = 0;
    GIVES(glWaitMarkerAMD(external, 0), GL_INVALID_OPERATION);
    GIVES(glWaitMarkerAMD(plain, 0), GL_INVALID_OPERATION);
    GIVES(glWriteMarkerAMD(own, 1, 0), GL_INVALID_OPERATION);
    GIVES(glWriteMarkerAMD(external, 1, 8), GL_INVALID_VALUE);
    GIVES(glMakeBuffersResidentAMD(1, &external, &out, &out), GL_INVALID_OPERATION);
    GIVES(glMakeBuffersResidentAMD(-1, &own, &out, &out), GL_INVALID_VALUE);
    GIVES(glMakeBuffersResidentAMD(1, &own, NULL, &out), GL_INVALID_VALUE);
    GIVES(glBufferBusAddressAMD(OWN, BYTES, surface, marker), GL_INVALID_ENUM);
    GIVES(glBufferBusAddressAMD(EXTERNAL, 0, surface, marker), GL_INVALID_VALUE);
    GIVES(glBufferBusAddressAMD(EXTERNAL, BYTES, surface, marker + 8), GL_INVALID_VALUE);
    GIVES(glBufferBusAddressAMD(EXTERNAL, BYTES, 0x1000, 0x2000), GL_INVALID_VALUE);
    GIVES(glBufferBusAddressAMD(EXTERNAL, 2 * BYTES, surface, marker), GL_INVALID_VALUE);
    GIVES(glBufferData(EXTERNAL, BYTES, NULL, GL_STREAM_DRAW), GL_INVALID_OPERATION);
    GIVES(glBufferData(OWN, -1, NULL, GL_STREAM_DRAW), GL_INVALID_VALUE);
    GIVES(glBufferData(OWN, (GLsizeiptr)1 << 60, NULL, GL_STREAM_DRAW), GL_OUT_OF_MEMORY);
    GIVES(glBindBuffer(OWN, 4711), GL_INVALID_OPERATION);
    glBindBuffer(OWN, 0);
    GIVES(glBufferData(OWN, BYTES, NULL, GL_STREAM_DRAW), GL_INVALID_OPERATION);
    /* None of that changed anything. */
    CHECK(out == 0 && get_marker(view) == 0);
    OK(glWriteMarkerAMD(external, 1, 0));
    OK(glWaitMarkerAMD(own, 1));
}

CASE(the_programs_own_error_and_bindings_stay) {
    GLint bound;
    glEnable(0);
    glBindBuffer(OWN, own);
    glWriteMarkerAMD(external, 1, 0);
    GIVES(glWaitMarkerAMD(own, 1), GL_INVALID_ENUM);
    glGetIntegerv(GL_ARRAY_BUFFER_BINDING, &bound);
    CHECK((GLuint)bound == plain && get_marker(view) == 1);
}

CASE(buffer_functions_take_the_new_targets) {
    GLint size;
    OK(glGetBufferParameteriv(OWN, GL_BUFFER_SIZE, &size));
    CHECK(size == BYTES);
    OK(glCopyBufferSubData(GL_ARRAY_BUFFER, EXTERNAL, 0, 0, BYTES));
    OK(glWriteMarkerAMD(external, 1, 0));
    CHECK(holds(view, 0, paint(1), BYTES));
    memcpy(glMapBufferRange(EXTERNAL, 0, BYTES, GL_MAP_WRITE_BIT), paint(2), BYTES);
    CHECK(glUnmapBuffer(EXTERNAL));
    OK(glWriteMarkerAMD(external, 2, 0));
    OK(glWaitMarkerAMD(own, 2));
    OK(glCopyBufferSubData(OWN, GL_ARRAY_BUFFER, 0, 0, BYTES));
    CHECK(has(GL_ARRAY_BUFFER, paint(2)));
}

CASE(a_mapping_writes_only_what_it_should) {
    static char model[BYTES];
    GLint is_mapped, offset;
    void *told;
    CHECK(gpufs_buffer_write(view, 0, memcpy(model, paint(2), BYTES), BYTES) == GPUFS_OK);
    char *mapped = glMapBufferRange(OWN, 1000, 500, GL_MAP_WRITE_BIT | GL_MAP_UNSYNCHRONIZED_BIT);
    mapped[7] = model[1007] = 1;
    OK(glGetNamedBufferParameteriv(own, GL_BUFFER_MAP_OFFSET, &offset));
    OK(glGetBufferPointerv(OWN, GL_BUFFER_MAP_POINTER, &told));
    CHECK(offset == 1000 && told == mapped);
    GIVES(glMapBuffer(OWN, GL_READ_ONLY), GL_INVALID_OPERATION);
    GIVES(glBufferSubData(OWN, 1000, 4, model), GL_INVALID_OPERATION);
    CHECK(glUnmapBuffer(OWN));
    GIVES(glUnmapBuffer(OWN), GL_INVALID_OPERATION);

    mapped = glMapNamedBufferRange(own, 2000, 500, GL_MAP_WRITE_BIT | GL_MAP_FLUSH_EXPLICIT_BIT);
    mapped[100] = model[2100] = 2;
    CHECK(gpufs_buffer_write(view, 2200, memset(model + 2200, 3, 8), 8) == GPUFS_OK);
    OK(glFlushMappedNamedBufferRange(own, 100, 1));
    CHECK(glUnmapNamedBuffer(own));
    OK(glGetBufferParameteriv(OWN, GL_BUFFER_MAPPED, &is_mapped));
    GIVES(glMapBufferRange(OWN, BYTES - 4, 8, GL_MAP_READ_BIT), GL_INVALID_VALUE);
    GIVES(glBufferSubData(OWN, BYTES - 4, 8, model), GL_INVALID_VALUE);
    GIVES(glMapBuffer(OWN, GL_TRIANGLES), GL_INVALID_ENUM);
    CHECK(!is_mapped && memcmp(glMapNamedBuffer(own, GL_READ_ONLY), model, BYTES) == 0 && glUnmapBuffer(OWN));
    glFinish();
    CHECK(holds(view, 0, model, BYTES));
}

CASE(no_marker_is_written_for_bytes_that_are_still_in_a_mapping) {
    memcpy(glMapBuffer(EXTERNAL, GL_WRITE_ONLY), paint(2), BYTES);
    glWriteMarkerAMD(external, 1, 0);
    CHECK(glGetError() == GL_NO_ERROR ? holds(view, 0, paint(2), BYTES) : get_marker(view) == 0);
    CHECK(glUnmapBuffer(EXTERNAL));
    OK(glWriteMarkerAMD(external, 1, 0));

    const void *mapped = glMapBuffer(OWN, GL_READ_ONLY);
    CHECK(memcmp(mapped, paint(2), BYTES) == 0 && gpufs_buffer_write(view, 0, paint(3), BYTES) == GPUFS_OK);
    glWaitMarkerAMD(own, 1);
    CHECK(glGetError() == GL_INVALID_OPERATION || memcmp(mapped, paint(3), BYTES) == 0);
}

CASE(a_copy_may_restore_what_a_peer_has_overwritten) {
    OK(glCopyBufferSubData(GL_ARRAY_BUFFER, OWN, 0, 0, BYTES));
    glFinish();
    CHECK(gpufs_buffer_write(view, 0, paint(2), BYTES) == GPUFS_OK);
    OK(glCopyBufferSubData(GL_ARRAY_BUFFER, OWN, 0, 0, BYTES));
    glFinish();
    CHECK(holds(view, 0, paint(1), BYTES));
}

/* llvmpipe refuses to import whole pages, since it wants some bytes after them. */
SPECIAL_CASE(whole_pages) { OK(glBufferData(OWN, 1 << 20, NULL, GL_DYNAMIC_DRAW)); }

CASE(an_import_may_start_at_a_later_page) {
    static const char zeroes[8192];
    OK(glBufferBusAddressAMD(EXTERNAL, 5000, surface + sizeof zeroes, marker));
    OK(glBufferSubData(EXTERNAL, 0, 5000, paint(2)));
    OK(glWriteMarkerAMD(external, 1, 0));
    CHECK(holds(view, 0, zeroes, sizeof zeroes) && holds(view, sizeof zeroes, paint(2), 5000));
}

CASE(a_buffer_can_get_a_new_surface) {
    uint64_t old[] = {surface, marker};
    GLint bound;
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, own);
    OK(glBufferData(OWN, BYTES, paint(2), GL_DYNAMIC_DRAW));
    OK(glMakeBuffersResidentAMD(1, &own, &surface, &marker));
    OK(glBufferBusAddressAMD(EXTERNAL, BYTES, surface, marker));
    glGetIntegerv(GL_PIXEL_UNPACK_BUFFER_BINDING, &bound);
    CHECK((GLuint)bound == own && has(GL_PIXEL_UNPACK_BUFFER, paint(2)) && !window(BYTES, old[0], old[1]));
    OK(glBufferSubData(EXTERNAL, 0, BYTES, paint(3)));
    OK(glWriteMarkerAMD(external, 1, 0));
    OK(glWaitMarkerAMD(own, 1));
    CHECK(has(OWN, paint(3)));
}

CASE(deleted_buffers_leave_no_descriptors) {
    int before = 0;
    for (int turn = 0; turn <= 20; turn++) {
        GLuint name;
        glGenBuffers(1, &name);
        glBindBuffer(OWN, name);
        OK(glBufferData(OWN, BYTES, NULL, GL_DYNAMIC_DRAW));
        OK(glBufferSubData(OWN, 0, BYTES, paint(2)));
        OK(glDeleteBuffers(1, &name));
        before = turn ? before : count_descriptors();
    }
    CHECK(count_descriptors() < before + 10);
}

SPECIAL_CASE(more_than_a_gpu_holds_comes_and_goes) {
    for (int turn = 0; turn < 200; turn++) {
        GLuint name;
        glGenBuffers(1, &name);
        glBindBuffer(OWN, name);
        OK(glBufferData(OWN, 1 << 30, NULL, GL_DYNAMIC_DRAW));
        OK(glCopyBufferSubData(GL_ARRAY_BUFFER, OWN, 0, 0, BYTES));
        OK(glDeleteBuffers(1, &name));
    }
}

/* For a driver that hands no name out twice, and a buffer in the GPU's memory. */
SPECIAL_CASE(an_immutable_store_stays) {
    GIVES(glBufferData(OWN, 2 * BYTES, NULL, GL_DYNAMIC_DRAW), GL_INVALID_OPERATION);
    CHECK(gpufs_buffer_write(view, 0, paint(2), BYTES) == GPUFS_OK);
    OK(glWaitMarkerAMD(own, 0));
    CHECK(has(OWN, paint(2)));
}

static GLuint onward;

/* Makes another surface, `onward`, the target of `external`, and returns a view of it. */
static gpufs_buffer *pass_on(void) {
    glGenBuffers(1, &onward);
    glBindBuffer(OWN, onward);
    OK(glBufferData(OWN, BYTES, NULL, GL_DYNAMIC_DRAW));
    OK(glMakeBuffersResidentAMD(1, &onward, &surface, &marker));
    glBindBuffer(OWN, own);
    external = import();
    return window(BYTES, surface, marker);
}

static void forward(GLuint value) {
    OK(glWaitMarkerAMD(own, value));
    OK(glCopyBufferSubData(OWN, EXTERNAL, 0, 0, BYTES));
    OK(glWriteMarkerAMD(external, value, 0));
}

/* These are for a driver whose GPU can wait. */
SPECIAL_CASE(a_wait_holds_up_only_the_gpu) {
    gpufs_buffer *next = pass_on();
    for (GLuint value = 1; value <= 3; value++) {
        forward(value);
        usleep(50000);
        CHECK(get_marker(next) == value - 1);
        CHECK(gpufs_buffer_write(view, 0, paint(1 + value), BYTES) == GPUFS_OK);
        set_marker(view, value);
        OK(glFinish());
        CHECK(get_marker(next) == value && holds(next, 0, paint(1 + value), BYTES));
    }
}

SPECIAL_CASE(no_marker_is_written_behind_a_wait_that_fails_later) {
    gpufs_buffer *next = pass_on();
    forward(1);
    GIVES(glFinish(), GL_INVALID_OPERATION);
    CHECK(get_marker(next) == 0);
    forward(2);
    set_marker(view, 2);
    OK(glFinish());
    CHECK(get_marker(next) == 2);
}

static void *answer_late(void *unused) {
    usleep(300000);
    set_marker(view, 1);
    return unused;
}

SPECIAL_CASE(a_context_that_ends_makes_its_writes_or_tells_their_receiver) {
    EGLContext first = eglGetCurrentContext();
    pthread_t peer;
    gpufs_buffer *next = pass_on();
    EGLContext second = new_context(first);
    for (GLuint value = 1; value <= 2; value++) {
        OK(glWaitMarkerAMD(own, value));
        OK(glWriteMarkerAMD(external, value, 0));
    }
    CHECK(pthread_create(&peer, NULL, answer_late, NULL) == 0);
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, first) && eglDestroyContext(display, second));
    CHECK(get_marker(next) == 1);
    glWaitMarkerAMD(onward, 2);
    GIVES(glFinish(), GL_INVALID_OPERATION);
}

SPECIAL_CASE(buffers_may_be_deleted_during_a_wait) {
    OK(glWaitMarkerAMD(own, 1));
    GLuint both[] = {external, own};
    OK(glDeleteBuffers(2, both));
}

SPECIAL_CASE(a_context_and_a_program_may_end_during_a_wait) {
    EGLContext first = eglGetCurrentContext(), second = new_context(first);
    OK(glWaitMarkerAMD(own, 1));
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, first) && eglDestroyContext(display, second));
    OK(glWaitMarkerAMD(own, 1));
}

CASE(what_the_receiver_writes_survives_a_wait) {
    OK(glBufferSubData(OWN, 0, BYTES, paint(2)));
    OK(glWaitMarkerAMD(own, 0));
    CHECK(has(OWN, paint(2)));
    OK(glBufferData(OWN, BYTES, paint(3), GL_STATIC_DRAW));
    OK(glWaitMarkerAMD(own, 0));
    CHECK(has(OWN, paint(3)) && !window(BYTES, surface, marker));
}

CASE(gl_and_the_peer_keep_each_others_bytes) {
    static char model[BYTES];
    for (int turn = 0; turn < 2; turn++) {
        size_t at = 1000 * turn;
        OK(glCopyBufferSubData(GL_ARRAY_BUFFER, OWN, 0, at, 101));
        CHECK(gpufs_buffer_write(view, at + 101, paint(2), 50) == GPUFS_OK);
        memcpy(model + at, paint(1), 101);
        memcpy(model + at + 101, paint(2), 50);
        OK(turn ? glFinish() : glWaitMarkerAMD(own, 0));
        CHECK(holds(view, 0, model, BYTES) && has(OWN, model));
    }
}

CASE(orphaning_keeps_the_surface_and_resizing_does_not) {
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, own);
    OK(glBufferData(GL_PIXEL_UNPACK_BUFFER, BYTES, NULL, GL_STREAM_DRAW));
    OK(glBufferData(GL_PIXEL_UNPACK_BUFFER, BYTES, paint(2), GL_STREAM_DRAW));
    glFinish();
    CHECK(holds(view, 0, paint(2), BYTES));
    OK(glBufferData(GL_PIXEL_UNPACK_BUFFER, 16, NULL, GL_STREAM_DRAW));
    GIVES(glWaitMarkerAMD(own, 0), GL_INVALID_OPERATION);
    CHECK(!window(BYTES, surface, marker));
}

CASE(a_deleted_buffer_leaves_the_bus_and_harms_nothing) {
    EGLContext first = eglGetCurrentContext(), second = new_context(first);
    glBindBuffer(GL_COPY_WRITE_BUFFER, own);
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, first));
    OK(glDeleteBuffers(1, &own));
    CHECK(!window(BYTES, surface, marker));
    GIVES(glWriteMarkerAMD(external, 1, 0), GL_INVALID_OPERATION);
    /* There it is still bound. */
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, second));
    OK(glBufferSubData(GL_COPY_WRITE_BUFFER, 0, BYTES, paint(2)));
}

CASE(buffers_belong_to_their_share_group) {
    EGLContext first = eglGetCurrentContext();
    new_context(EGL_NO_CONTEXT);
    GIVES(glWaitMarkerAMD(own, 0), GL_INVALID_OPERATION);
    EGLContext sharer = new_context(first);
    CHECK(eglDestroyContext(display, first));
    OK(glWaitMarkerAMD(own, 0));
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT) && window(BYTES, surface, marker));
    CHECK(eglDestroyContext(display, sharer) && !window(BYTES, surface, marker));
}

CASE(a_display_may_end_and_start_again) {
    for (uint32_t frame = 2; frame <= 3; frame++) {
        pthread_t peer;
        CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT) && eglTerminate(display));
        CHECK(!window(BYTES, surface, marker));
        start_gl();
        make_both_ends();
        CHECK(gpufs_buffer_write(view, 0, paint(frame), BYTES) == GPUFS_OK);
        CHECK(pthread_create(&peer, NULL, answer_late, NULL) == 0);
        OK(glWaitMarkerAMD(own, 1));
        CHECK(has(OWN, paint(frame)) && pthread_join(peer, NULL) == 0);
    }
    CHECK(eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT) && eglTerminate(display));
}

/* NVIDIA's Vulkan does so to every program that has used it. */
__attribute__((destructor)) static void end_display_at_exit(void) {
    if (getenv("END_DISPLAY_AT_EXIT"))
        eglTerminate(display);
}

SPECIAL_CASE(a_writer_fails) {
    for (int slot = 0; slot < SLOTS; slot++) {
        hear(&surface, &marker);
        import();
    }
    exit(1);
}

static void *send_frame(void *unused) {
    CHECK(eglBindAPI(EGL_OPENGL_API));
    new_context(EGL_NO_CONTEXT);
    GLuint name = import();
    OK(glBufferSubData(EXTERNAL, 0, BYTES, paint(2)));
    OK(glWriteMarkerAMD(name, 1, 0));
    return unused;
}

CASE(two_threads_and_two_contexts) {
    pthread_t sender;
    CHECK(pthread_create(&sender, NULL, send_frame, NULL) == 0);
    OK(glWaitMarkerAMD(own, 1));
    CHECK(pthread_join(sender, NULL) == 0 && has(OWN, paint(2)));
}

CASE(every_way_of_looking_up_agrees) {
    void *library = dlopen("libOpenGL.so.0", RTLD_LAZY), *libc = dlopen("libc.so.6", RTLD_LAZY);
    CHECK(dlsym(library, "glBindBuffer") == (void *)glBindBuffer && !dlerror());
    CHECK((void *)eglGetProcAddress("glBindBuffer") == (void *)glBindBuffer);
    CHECK(dlsym(library, "glWaitMarkerAMD") == (void *)glWaitMarkerAMD);
    CHECK((void *)eglGetProcAddress("glWaitMarker") == (void *)glWaitMarkerAMD);
    CHECK(!dlsym(libc, "glBindBuffer") && dlerror() && !dlsym(libc, "glWaitMarkerAMD"));
    /* The next after this program is the shim. After the shim, it would be the system's. */
    CHECK(dlsym(RTLD_NEXT, "glBindBuffer") == (void *)glBindBuffer);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    start_gl();
    glGenBuffers(1, &plain);
    glBindBuffer(GL_ARRAY_BUFFER, plain);
    glBufferData(GL_ARRAY_BUFFER, BYTES, paint(1), GL_STATIC_DRAW);
    if (strcmp(argv[1], "--unused") == 0)
        return !has(GL_ARRAY_BUFFER, paint(1));
    make_both_ends();
    return run_case(argv[1]);
}
