/* Hands a frame of 64 MiB from GL to a shader, from there to OpenCL, and from there back to GL: in three processes, by
 * DirectGMA. The peer is reading it back from OpenCL and sending it through a unix socket. directgma.sh runs this.
 *
 * A hand-over is timed from when the writer's device has finished the frame until the receiver's may use it. The
 * socket's receiver is not even made to upload the frame. Outside those times, every word is checked. */

#include <gl.h>
#include <gpufs.h>
#include <opencl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 64 << 20, WORDS = SIZE / 4, TURNS = 21, GOAL = 50, FLIPPED = 0xffffff };
enum { GL_TO_SHADER, SHADER_TO_OPENCL, OPENCL_TO_GL, SOCKET, WAYS };
static const char *names[] = {"GL to a shader", "a shader to OpenCL", "OpenCL to GL", "read back, unix socket"};

/* What the processes share. */
static struct {
    gpufs_bus_address shaders, opencls, gls;
    double sent[WAYS][TURNS], received[WAYS][TURNS];
} *notes;
static uint32_t *words;

static void put(int peer, const void *data, size_t size) { CHECK(send(peer, data, size, 0) == (ssize_t)size); }
static void get(int peer, void *data, size_t size) { CHECK(recv(peer, data, size, MSG_WAITALL) == (ssize_t)size); }
static void tell(int peer) { put(peer, "", 1); }
static void await(int peer) { get(peer, &(char){0}, 1); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void check_words(int turn) {
    for (uint32_t i = 0; i < WORDS; i++)
        CHECK(words[i] == (pixel(turn, i) ^ FLIPPED));
}

static void run_gl(int shader, int opencl) {
    GLuint own, external;
    start_gl();
    glGenBuffers(1, &own);
    glBindBuffer(GL_BUS_ADDRESSABLE_MEMORY_AMD, own);
    glBufferData(GL_BUS_ADDRESSABLE_MEMORY_AMD, SIZE, NULL, GL_DYNAMIC_DRAW);
    glMakeBuffersResidentAMD(1, &own, &notes->gls.surface, &notes->gls.marker);
    tell(opencl);
    await(shader);
    glGenBuffers(1, &external);
    glBindBuffer(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, external);
    glBufferBusAddressAMD(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, SIZE, notes->shaders.surface, notes->shaders.marker);
    for (int turn = 0; turn < TURNS; turn++) {
        for (uint32_t i = 0; i < WORDS; i++)
            words[i] = pixel(turn, i);
        glBufferSubData(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, 0, SIZE, words);
        glFinish();
        notes->sent[GL_TO_SHADER][turn] = now();
        glWriteMarkerAMD(external, turn + 1, 0);
        glWaitMarkerAMD(own, turn + 1);
        glFinish();
        notes->received[OPENCL_TO_GL][turn] = now();
        glGetBufferSubData(GL_BUS_ADDRESSABLE_MEMORY_AMD, 0, SIZE, words);
        CHECK(glGetError() == GL_NO_ERROR);
        check_words(turn);

        tell(opencl);
        get(opencl, words, SIZE);
        notes->received[SOCKET][turn] = now();
        check_words(turn);
    }
}

static void run_shader(int gl, int opencl, const char *path) {
    static char spirv[1 << 16];
    gpufs_device *gpu;
    gpufs_buffer *input, *output;
    gpufs_marker *arrived, *passed_on;
    gpufs_shader *shader;
    gpufs_kernel *kernel;
    gpufs_batch *batch;
    gpufs_queue *work;
    char *type = NULL;
    FILE *file = fopen(path, "rb");
    CHECK(file && !gpufs_device_connect(NULL, NULL, &gpu));
    /* With no GPU, GL reaches only the host's memory in place. */
    gpufs_device_info(gpu, "gpu_type", &type);
    CHECK(!gpufs_buffer_create(gpu, SIZE, type ? 0 : GPUFS_BUFFER_HOST, &input));
    await(opencl);
    CHECK(!gpufs_buffer_address(input, &notes->shaders) && !gpufs_buffer_window(gpu, &notes->opencls, &output));
    CHECK(!gpufs_buffer_marker(input, &arrived) && !gpufs_buffer_marker(output, &passed_on));
    CHECK(!gpufs_shader_create(gpu, spirv, fread(spirv, 1, sizeof spirv, file), &shader));
    CHECK(!gpufs_kernel_create(shader, "main", &kernel) && !gpufs_queue_create(gpu, 0, &work));
    CHECK(!gpufs_kernel_bind_at(kernel, 0, 0, input, 0, SIZE) && !gpufs_kernel_bind_at(kernel, 0, 1, output, 0, SIZE));
    CHECK(!gpufs_batch_create(&batch) && !gpufs_batch_dispatch_items(batch, kernel, WORDS, 1, 1));
    tell(gl);
    for (int turn = 0; turn < TURNS; turn++) {
        CHECK(!gpufs_marker_wait(arrived, GPUFS_GE, turn + 1, 60000000000));
        notes->received[GL_TO_SHADER][turn] = now();
        CHECK(!gpufs_queue_run(work, batch));
        notes->sent[SHADER_TO_OPENCL][turn] = now();
        CHECK(!gpufs_marker_set(passed_on, turn + 1));
    }
}

static void run_opencl(int gl, int shader) {
    cl_bus_address_amd address;
    start_opencl();
    cl_mem own = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, SIZE, NULL, NULL);
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_TRUE, &address, NO_EVENTS));
    notes->opencls = (gpufs_bus_address){SIZE, address.surface_bus_address, address.marker_bus_address};
    await(gl);
    address = (cl_bus_address_amd){notes->gls.surface, notes->gls.marker};
    cl_mem external = clCreateBuffer(context, CL_MEM_EXTERNAL_PHYSICAL_AMD, SIZE, &address, NULL);
    tell(shader);
    for (int turn = 0; turn < TURNS; turn++) {
        OK(clEnqueueWaitSignalAMD(queue, own, turn + 1, NO_EVENTS));
        OK(clFinish(queue));
        notes->received[SHADER_TO_OPENCL][turn] = now();
        OK(clEnqueueCopyBuffer(queue, own, external, 0, 0, SIZE, NO_EVENTS));
        OK(clFinish(queue));
        notes->sent[OPENCL_TO_GL][turn] = now();
        OK(clEnqueueWriteSignalAMD(queue, external, turn + 1, 0, NO_EVENTS));
        OK(clFinish(queue));

        await(gl);
        notes->sent[SOCKET][turn] = now();
        OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, SIZE, words, NO_EVENTS));
        put(gl, words, SIZE);
    }
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Returns whether every hand-over has met the goal. */
static int report(void) {
    double times[WAYS][TURNS], least = 1e9;
    for (int way = WAYS - 1; way >= 0; way--) {
        for (int turn = 0; turn < TURNS; turn++)
            times[way][turn] = 1e3 * (notes->received[way][turn] - notes->sent[way][turn]);
        qsort(times[way], TURNS, sizeof(double), compare);
        double median = times[way][TURNS / 2], ratio = times[SOCKET][TURNS / 2] / median;
        printf("%-24s %9.3f ms (%.3f to %.3f) %6.0f times as fast\n", names[way], median, times[way][0],
               times[way][TURNS - 1], ratio);
        least = way != SOCKET && ratio < least ? ratio : least;
    }
    printf("The goal is %d times.\n", GOAL);
    return least >= GOAL;
}

int main(int argc, char **argv) {
    /* Link N joins process N to the next. */
    int links[3][2], status, self = 0;
    notes = mmap(NULL, sizeof *notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(argc == 2 && notes != MAP_FAILED && (words = malloc(SIZE)));
    for (int i = 0; i < 3; i++)
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, links[i]) == 0);
    for (int i = 1; i < 3 && self == 0; i++)
        self = fork() == 0 ? i : 0;
    int next = links[self][0], last = links[(self + 2) % 3][1];
    for (int i = 0; i < 6; i++)
        if (links[i / 2][i % 2] != next && links[i / 2][i % 2] != last)
            close(links[i / 2][i % 2]);
    if (self == 1)
        run_shader(last, next, argv[1]);
    else if (self == 2)
        run_opencl(next, last);
    if (self)
        return 0;
    run_gl(next, last);
    while (wait(&status) > 0)
        CHECK(status == 0);
    return !report();
}
