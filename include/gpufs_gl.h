/* GL_AMD_bus_addressable_memory, which libgpufs_gl.so adds to any context of EGL or GLX.
 *
 * Run under `gpufs directgma`, and get the four functions from eglGetProcAddress or glXGetProcAddress. Or define
 * GL_GLEXT_PROTOTYPES, and link with -lgpufs_gl before the libraries of GL. gpufs-directgma(7) has the rest.
 *
 * The types are those behind GLuint and its kin, so this goes with any header of GL or GLES, in any order. */

#ifndef GPUFS_GL_H
#define GPUFS_GL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GL_AMD_bus_addressable_memory 1

#ifndef GL_BUS_ADDRESSABLE_MEMORY_AMD
#define GL_BUS_ADDRESSABLE_MEMORY_AMD 0x9168
#define GL_EXTERNAL_PHYSICAL_MEMORY_AMD 0x9169
#endif

/* Tells the addresses of `count` bus-addressable buffers. */
typedef void (*PFNGLMAKEBUFFERSRESIDENTAMDPROC)(int count, unsigned *buffers, uint64_t *surfaces, uint64_t *markers);
/* Makes another's memory the store of the buffer that is bound to GL_EXTERNAL_PHYSICAL_MEMORY_AMD. */
typedef void (*PFNGLBUFFERBUSADDRESSAMDPROC)(unsigned target, ptrdiff_t size, uint64_t surface, uint64_t marker);
/* Waits until a bus-addressable buffer's marker is at least `value`. */
typedef void (*PFNGLWAITMARKERAMDPROC)(unsigned buffer, unsigned value);
/* Sets an external buffer's marker, after what was written to the buffer. `offset` is 0, or the marker's address. */
typedef void (*PFNGLWRITEMARKERAMDPROC)(unsigned buffer, unsigned value, uint64_t offset);

#ifdef GL_GLEXT_PROTOTYPES
void glMakeBuffersResidentAMD(int count, unsigned *buffers, uint64_t *surfaces, uint64_t *markers);
void glBufferBusAddressAMD(unsigned target, ptrdiff_t size, uint64_t surface, uint64_t marker);
void glWaitMarkerAMD(unsigned buffer, unsigned value);
void glWriteMarkerAMD(unsigned buffer, unsigned value, uint64_t offset);
#endif

#ifdef __cplusplus
}
#endif

#endif
