/* Every OpenCL case starts with both ends of one surface, an ordinary buffer, and libgpufs's view of the surface. */

#include <opencl.h>
#include <signal.h>

#include "cases.h"

#define OWN CL_MEM_BUS_ADDRESSABLE_AMD
#define EXTERNAL CL_MEM_EXTERNAL_PHYSICAL_AMD

static cl_mem own, external, plain;
static cl_bus_address_amd address;
static gpufs_buffer *view;
static const char *program;

/* Another process, which has imported the surface and added 1 to its marker when this returns. Once its input is
 * closed, it exits ("hold"), fails ("fail") or is killed ("die"). It releases nothing. */
static inline FILE *start_writer(const char *ending) {
    char command[64];
    int64_t next = get_marker(view) + 1;
    CHECK(setenv("PROGRAM", program, 1) == 0);
    snprintf(command, sizeof command, "exec \"$PROGRAM\" %s %d", ending, (int)next);
    FILE *writer = popen(command, "w");
    fprintf(writer, "0 %" PRIx64 " %" PRIx64 "\n", address.surface_bus_address, address.marker_bus_address);
    fflush(writer);
    while (get_marker(view) < next)
        usleep(1000);
    return writer;
}

static int be_writer(const char *ending, int value) {
    hear(&address.surface_bus_address, &address.marker_bus_address);
    CHECK(external = clCreateBuffer(context, EXTERNAL, BYTES, &address, NULL));
    OK(clEnqueueWriteSignalAMD(queue, external, value, 0, NO_EVENTS));
    OK(clFinish(queue));
    while (getchar() != EOF) {}
    return strcmp(ending, "die") == 0 ? raise(SIGKILL) : strcmp(ending, "fail") == 0;
}

int main(int argc, char **argv) {
    program = argv[0];
    start_opencl();
    if (argc == 3)
        return be_writer(argv[1], atoi(argv[2]));
    CHECK(plain = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, (void *)paint(1), NULL));
    CHECK(own = clCreateBuffer(context, OWN, BYTES, NULL, NULL));
    OK(clEnqueueMakeBuffersResidentAMD(queue, 1, &own, CL_TRUE, &address, NO_EVENTS));
    CHECK(external = clCreateBuffer(context, EXTERNAL, BYTES, &address, NULL));
    CHECK(view = window(BYTES, address.surface_bus_address, address.marker_bus_address));
    return run_case(argv[1]);
}
