"""Uses the GL extension as PyOpenGL would: every function comes from dlsym, in a library that is loaded late."""

from ctypes import CDLL, byref, c_char_p, c_uint, c_uint64, c_void_p, create_string_buffer

SURFACELESS, OPENGL_API, EXTENSIONS, OWN, EXTERNAL, STREAM_DRAW = 0x31DD, 0x30A2, 0x1F03, 0x9168, 0x9169, 0x88E0

assert not hasattr(CDLL(None), "eglGetProcAddress")
egl, gl = CDLL("libEGL.so.1"), CDLL("libGL.so.1")
egl.eglGetPlatformDisplay.restype = egl.eglCreateContext.restype = c_void_p
gl.glGetString.restype = c_char_p
display = c_void_p(egl.eglGetPlatformDisplay(SURFACELESS, None, None))
assert egl.eglInitialize(display, None, None) and egl.eglBindAPI(OPENGL_API)
assert egl.eglMakeCurrent(display, None, None, c_void_p(egl.eglCreateContext(display, None, None, None)))
assert b"GL_AMD_bus_addressable_memory" in gl.glGetString(EXTENSIONS).split()

names, surface, marker, size = (c_uint * 2)(), c_uint64(), c_uint64(), c_uint64(5)
gl.glGenBuffers(2, names)
gl.glBindBuffer(OWN, names[0])
gl.glBufferData(OWN, size, None, STREAM_DRAW)
gl.glMakeBuffersResidentAMD(1, names, byref(surface), byref(marker))
gl.glBindBuffer(EXTERNAL, names[1])
gl.glBufferBusAddressAMD(EXTERNAL, size, surface, marker)
gl.glBufferSubData(EXTERNAL, c_uint64(), size, b"hello")
gl.glWriteMarkerAMD(names[1], 1, marker)
gl.glWaitMarkerAMD(names[0], 1)
received = create_string_buffer(5)
gl.glGetBufferSubData(OWN, c_uint64(), size, received)
assert (gl.glGetError(), received.raw) == (0, b"hello")
