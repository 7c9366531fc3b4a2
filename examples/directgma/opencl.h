/* A context on the first device that OpenCL has, and the extension's functions. */

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <gpufs_opencl.h>

#include "frames.h"

#define OK(call) CHECK((call) == CL_SUCCESS)
#define NO_EVENTS 0, NULL, NULL
#define LOAD(name) CHECK(name = (name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))

static clEnqueueWaitSignalAMD_fn clEnqueueWaitSignalAMD;
static clEnqueueWriteSignalAMD_fn clEnqueueWriteSignalAMD;
static clEnqueueMakeBuffersResidentAMD_fn clEnqueueMakeBuffersResidentAMD;

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static inline void start_opencl(void) {
    static char extensions[1 << 14];
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    OK(clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof extensions, extensions, NULL));
    CHECK(strstr(extensions, "cl_amd_bus_addressable_memory"));
    LOAD(clEnqueueWaitSignalAMD);
    LOAD(clEnqueueWriteSignalAMD);
    LOAD(clEnqueueMakeBuffersResidentAMD);
    CHECK(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
    CHECK(queue = clCreateCommandQueue(context, device, 0, NULL));
}

/* A copy, as a kernel. */
static inline void run_kernel(cl_mem from, cl_mem to, size_t words) {
    static cl_kernel kernel;
    if (!kernel) {
        const char *text = "kernel void copy(global uint *a, global uint *b) {"
                           " b[get_global_id(0)] = a[get_global_id(0)]; }";
        cl_program program = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
        OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
        CHECK(kernel = clCreateKernel(program, "copy", NULL));
    }
    OK(clSetKernelArg(kernel, 0, sizeof from, &from));
    OK(clSetKernelArg(kernel, 1, sizeof to, &to));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &words, NULL, NO_EVENTS));
}
