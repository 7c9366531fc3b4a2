/* cl_amd_bus_addressable_memory, which Khronos's headers lack, and the layer libgpufs_opencl.so adds to any platform.
 *
 * Link with -lOpenCL alone, run under `gpufs directgma`, and get the three functions from
 * clGetExtensionFunctionAddressForPlatform. Under `gpufs directgma`, <CL/cl_ext.h> includes this, as AMD's has it all.
 * gpufs-directgma(7) has the rest. */

#ifndef GPUFS_OPENCL_H
#define GPUFS_OPENCL_H

#include <CL/cl.h>
#include <CL/cl_ext.h>

/* AMD's own cl_ext.h has these. */
#ifndef CL_MEM_BUS_ADDRESSABLE_AMD

#define cl_amd_bus_addressable_memory 1

#define CL_MEM_BUS_ADDRESSABLE_AMD ((cl_mem_flags)1 << 30)
#define CL_MEM_EXTERNAL_PHYSICAL_AMD ((cl_mem_flags)1 << 31)

#define CL_COMMAND_WAIT_SIGNAL_AMD 0x4080
#define CL_COMMAND_WRITE_SIGNAL_AMD 0x4081
#define CL_COMMAND_MAKE_BUFFERS_RESIDENT_AMD 0x4082

#ifdef __cplusplus
extern "C" {
#endif

/* What making a buffer resident tells, and what host_ptr points to when another is imported. */
typedef struct _cl_bus_address_amd {
    cl_ulong surface_bus_address;
    cl_ulong marker_bus_address;
} cl_bus_address_amd;

/* Holds the queue up until a bus-addressable buffer's marker is at least `value`. */
typedef cl_int(CL_API_CALL *clEnqueueWaitSignalAMD_fn)(cl_command_queue queue, cl_mem buffer, cl_uint value,
                                                       cl_uint wait_count, const cl_event *wait_list, cl_event *event);

/* Sets an external buffer's marker, after what was written to the buffer. `offset` is 0. */
typedef cl_int(CL_API_CALL *clEnqueueWriteSignalAMD_fn)(cl_command_queue queue, cl_mem buffer, cl_uint value,
                                                        cl_ulong offset, cl_uint wait_count, const cl_event *wait_list,
                                                        cl_event *event);

/* Tells the addresses of `count` bus-addressable buffers. */
typedef cl_int(CL_API_CALL *clEnqueueMakeBuffersResidentAMD_fn)(cl_command_queue queue, cl_uint count, cl_mem *buffers,
                                                                cl_bool blocking, cl_bus_address_amd *addresses,
                                                                cl_uint wait_count, const cl_event *wait_list,
                                                                cl_event *event);

#ifdef __cplusplus
}
#endif

#endif

/* The flags as AMD's description of DirectGMA spells them. */
#define CL_BUS_ADDRESSABLE_MEMORY_AMD CL_MEM_BUS_ADDRESSABLE_AMD
#define CL_EXTERNAL_PHYSICAL_MEMORY_AMD CL_MEM_EXTERNAL_PHYSICAL_AMD

#endif
