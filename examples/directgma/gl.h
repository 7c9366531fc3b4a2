/* A context with no window, and the extension's functions. Programs reach GL in many ways, which a macro chooses:
 *
 *     (none)       EGL, linked to GL     -lEGL -lOpenGL
 *     WITH_GLES    the same, with GLES   -lEGL -lGLESv2
 *     WITH_EPOXY   EGL, through dlsym    -lepoxy
 *     WITH_GLX     GLX, linked to GL     -lGL -lX11
 *     WITH_GLFW    GLFW and GLEW         -lglfw -lGLEW -lGL
 */

#include <gpufs_gl.h>

#include "frames.h"

#define GL_GLEXT_PROTOTYPES

#if defined WITH_GLFW
#include <GL/glew.h>
#include <GLFW/glfw3.h>
#define PROC_ADDRESS glfwGetProcAddress

static inline void make_context(void) {
    CHECK(glfwInit());
    glfwWindowHint(GLFW_VISIBLE, GLFW_FALSE);
    glfwMakeContextCurrent(glfwCreateWindow(1, 1, "", NULL, NULL));
    CHECK(glewInit() == GLEW_OK);
    CHECK(glfwExtensionSupported("GL_AMD_bus_addressable_memory"));
}

#elif defined WITH_GLX
#include <GL/glx.h>
#define PROC_ADDRESS(name) glXGetProcAddress((const GLubyte *)name)

static inline void make_context(void) {
    int wanted[] = {GLX_DRAWABLE_TYPE, GLX_PBUFFER_BIT, None}, count;
    int size[] = {GLX_PBUFFER_WIDTH, 1, GLX_PBUFFER_HEIGHT, 1, None};
    Display *display = XOpenDisplay(NULL);
    CHECK(display);
    GLXFBConfig *configs = glXChooseFBConfig(display, DefaultScreen(display), wanted, &count);
    CHECK(configs);
    GLXPbuffer drawable = glXCreatePbuffer(display, *configs, size);
    CHECK(glXMakeCurrent(display, drawable, glXCreateNewContext(display, *configs, GLX_RGBA_TYPE, NULL, True)));
}

#else
#if defined WITH_EPOXY
#include <epoxy/egl.h>
#elif defined WITH_GLES
#include <GLES3/gl3.h>
#else
#include <GL/gl.h>
#endif
#include <EGL/egl.h>
#include <EGL/eglext.h>
#define PROC_ADDRESS eglGetProcAddress

static EGLDisplay display;

static inline EGLContext new_context(EGLContext share) {
    EGLint version[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 2, EGL_NONE};
    EGLContext context = eglCreateContext(display, EGL_NO_CONFIG_KHR, share, version);
    CHECK(context && eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context));
    return context;
}

static inline void make_context(void) {
    EGLDeviceEXT device;
    EGLint count;
    CHECK(((PFNEGLQUERYDEVICESEXTPROC)eglGetProcAddress("eglQueryDevicesEXT"))(1, &device, &count) && count);
    display = ((PFNEGLGETPLATFORMDISPLAYEXTPROC)eglGetProcAddress("eglGetPlatformDisplayEXT"))(EGL_PLATFORM_DEVICE_EXT,
                                                                                              device, NULL);
    CHECK(eglInitialize(display, NULL, NULL));
#ifndef WITH_GLES
    CHECK(eglBindAPI(EGL_OPENGL_API));
#endif
    new_context(EGL_NO_CONTEXT);
}
#endif

PFNGLMAKEBUFFERSRESIDENTAMDPROC glMakeBuffersResidentAMD;
PFNGLBUFFERBUSADDRESSAMDPROC glBufferBusAddressAMD;
PFNGLWAITMARKERAMDPROC glWaitMarkerAMD;
PFNGLWRITEMARKERAMDPROC glWriteMarkerAMD;

static inline void start_gl(void) {
    GLint count = 0, found = 0;
    make_context();
    glGetIntegerv(GL_NUM_EXTENSIONS, &count);
    for (GLint i = 0; i < count; i++)
        found += strcmp((const char *)glGetStringi(GL_EXTENSIONS, i), "GL_AMD_bus_addressable_memory") == 0;
    CHECK(found == 1);
    glMakeBuffersResidentAMD = (PFNGLMAKEBUFFERSRESIDENTAMDPROC)PROC_ADDRESS("glMakeBuffersResidentAMD");
    glBufferBusAddressAMD = (PFNGLBUFFERBUSADDRESSAMDPROC)PROC_ADDRESS("glBufferBusAddressAMD");
    glWaitMarkerAMD = (PFNGLWAITMARKERAMDPROC)PROC_ADDRESS("glWaitMarkerAMD");
    glWriteMarkerAMD = (PFNGLWRITEMARKERAMDPROC)PROC_ADDRESS("glWriteMarkerAMD");
}
