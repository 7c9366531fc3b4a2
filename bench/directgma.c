/* Hands 64 MiB from one OpenCL process to another: by DirectGMA, and by reading it back and sending it through a unix
 * socket. directgma.sh runs this.
 *
 * The two ways take turns. A turn is timed from when the device has written the frame until the receiver says that it
 * has it. Then the receiver checks every word. The socket's receiver is not even made to upload the frame. */

#include <opencl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 64 << 20, TURNS = 21, GOAL = 50 };

static int peer;

static void put(const void *data, size_t size) { CHECK(send(peer, data, size, 0) == (ssize_t)size); }
static void get(void *data, size_t size) { CHECK(recv(peer, data, size, MSG_WAITALL) == (ssize_t)size); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Odd values go by DirectGMA. */
static void receive(uint32_t *words) {
    cl_bus_address_amd address;
    cl_mem own = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, SIZE, NULL, NULL);
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_TRUE, &address, NO_EVENTS));
    put(&address, sizeof address);
    for (cl_uint value = 1; value <= 2 * TURNS; value++) {
        char timed;
        if (value % 2) {
            OK(clEnqueueWaitSignalAMD(queue, own, value, NO_EVENTS));
            OK(clFinish(queue));
        } else {
            get(words, SIZE);
        }
        put("", 1);
        get(&timed, 1);
        if (value % 2)
            OK(clEnqueueReadBuffer(queue, own, CL_TRUE, 0, SIZE, words, NO_EVENTS));
        for (size_t i = 0; i < SIZE / 4; i++)
            CHECK(words[i] == value);
        put("", 1);
    }
}

static double hand_over(uint32_t *words) {
    double times[2][TURNS];
    cl_bus_address_amd address;
    get(&address, sizeof address);
    cl_mem buffers[] = {clCreateBuffer(context, CL_MEM_WRITE_ONLY, SIZE, NULL, NULL),
                        clCreateBuffer(context, CL_MEM_EXTERNAL_PHYSICAL_AMD, SIZE, &address, NULL)};
    for (cl_uint value = 1; value <= 2 * TURNS; value++) {
        char answer;
        OK(clEnqueueFillBuffer(queue, buffers[value % 2], &value, 4, 0, SIZE, NO_EVENTS));
        OK(clFinish(queue));
        double start = now();
        if (value % 2) {
            OK(clEnqueueWriteSignalAMD(queue, buffers[1], value, 0, NO_EVENTS));
            OK(clFinish(queue));
        } else {
            OK(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, SIZE, words, NO_EVENTS));
            put(words, SIZE);
        }
        get(&answer, 1);
        times[value % 2][(value - 1) / 2] = now() - start;
        put("", 1);
        get(&answer, 1);
    }
    for (int way = 0; way < 2; way++) {
        qsort(times[way], TURNS, sizeof(double), compare);
        printf("%-24s %9.3f ms (%.3f to %.3f)\n", way ? "DirectGMA" : "read back, unix socket",
               1e3 * times[way][TURNS / 2], 1e3 * times[way][0], 1e3 * times[way][TURNS - 1]);
    }
    return times[0][TURNS / 2] / times[1][TURNS / 2];
}

int main(void) {
    int ends[2], status;
    uint32_t *words = malloc(SIZE);
    CHECK(words && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pid_t receiver = fork();
    peer = ends[receiver == 0];
    close(ends[receiver != 0]);
    start_opencl();
    if (receiver == 0) {
        receive(words);
        return 0;
    }
    double ratio = hand_over(words);
    printf("DirectGMA is %.0f times as fast; the goal is %d\n", ratio, GOAL);
    CHECK(waitpid(receiver, &status, 0) == receiver && status == 0);
    return ratio < GOAL;
}
