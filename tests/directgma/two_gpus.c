/* A program as one is written for AMD's SDK: it names nothing of gpufs, and wants two of AMD's GPUs. A kernel on the
 * second writes a buffer of the first. */

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/opencl.h>

#include "frames.h"

#define OK(call) CHECK((call) == CL_SUCCESS)
#define FUNCTION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

/* As a program that keeps its binaries does, with one for all devices of a kind. */
static cl_program from_its_binary(cl_program program, cl_context context, const cl_device_id devices[2]) {
    size_t sizes[2] = {0};
    cl_int statuses[2] = {1, 1};
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof sizes, sizes, NULL));
    const unsigned char *binaries[2] = {malloc(sizes[0]), malloc(sizes[1])};
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL));
    sizes[1] = sizes[0];
    binaries[1] = binaries[0];
    CHECK(program = clCreateProgramWithBinary(context, 2, devices, sizes, binaries, statuses, NULL));
    CHECK(statuses[0] == CL_SUCCESS && statuses[1] == CL_SUCCESS);
    OK(clBuildProgram(program, 2, devices, NULL, NULL, NULL));
    return program;
}

int main(void) {
    const char *text = "kernel void count(global uint *out) { out[get_global_id(0)] = 3 * get_global_id(0); }";
    static cl_uint words[PIXELS];
    size_t items = PIXELS, group;
    char vendor[64];
    cl_platform_id platform;
    cl_device_id devices[3];
    cl_command_queue queues[2];
    cl_bus_address_amd address;
    cl_uint count;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetPlatformInfo(platform, CL_PLATFORM_VENDOR, sizeof vendor, vendor, NULL));
    CHECK(strcmp(vendor, "Advanced Micro Devices, Inc.") == 0);
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 0, NULL, &count));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 3, devices, NULL));
    CHECK(count == 2 && devices[0] != devices[1]);
    cl_context context = clCreateContext(NULL, 2, devices, NULL, NULL, NULL);
    for (int i = 0; i < 2; i++) {
        cl_device_topology_amd topology;
        OK(clGetDeviceInfo(devices[i], CL_DEVICE_TOPOLOGY_AMD, sizeof topology, &topology, NULL));
        CHECK(topology.raw.type == CL_DEVICE_TOPOLOGY_TYPE_PCIE_AMD && topology.pcie.bus == i + 1);
        CHECK(queues[i] = clCreateCommandQueueWithProperties(context, devices[i], NULL, NULL));
    }
    cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    OK(clBuildProgram(program, 2, devices, NULL, NULL, NULL));
    program = from_its_binary(program, context, devices);
    cl_kernel kernel = clCreateKernel(program, "count", NULL);
    OK(clGetKernelWorkGroupInfo(kernel, devices[1], CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group, NULL));

    cl_mem own = clCreateBuffer(context, CL_MEM_BUS_ADDRESSABLE_AMD, BYTES, NULL, NULL);
    OK(FUNCTION(clEnqueueMakeBuffersResidentAMD)(queues[0], 1, &own, CL_TRUE, &address, 0, NULL, NULL));
    cl_mem external = clCreateBuffer(context, CL_MEM_EXTERNAL_PHYSICAL_AMD, BYTES, &address, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof external, &external));
    OK(clEnqueueNDRangeKernel(queues[1], kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
    OK(FUNCTION(clEnqueueWriteSignalAMD)(queues[1], external, 1, 0, 0, NULL, NULL));
    OK(FUNCTION(clEnqueueWaitSignalAMD)(queues[0], own, 1, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queues[0], own, CL_TRUE, 0, BYTES, words, 0, NULL, NULL));
    for (cl_uint i = 0; i < PIXELS; i++)
        CHECK(words[i] == 3 * i);
    OK(clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL));
    printf("%u\n", count);
    return 0;
}
