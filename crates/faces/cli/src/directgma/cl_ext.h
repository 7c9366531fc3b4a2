/* The system's <CL/cl_ext.h>, and then what AMD's has for DirectGMA. `gpufs directgma` puts this first in CPATH. */

#pragma GCC system_header

#include_next <CL/cl_ext.h>

#include <gpufs_opencl.h>
