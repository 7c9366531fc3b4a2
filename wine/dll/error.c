/* Telling the user of failures. A program gets only a code, so the cause goes to standard error. */

#include "dll.h"

#include <stdarg.h>
#include <stdio.h>

static __thread char cause[512];

HRESULT fail(HRESULT result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return result;
}

HRESULT from_gpufs(HRESULT result) { return FAILED(result) ? fail(result, "%s", gpufs_last_error()) : result; }

HRESULT from_direct3d(const char *call, HRESULT result) {
    return FAILED(result) ? fail(result, "Direct3D's %s failed with %#x", call, (unsigned)result) : result;
}

/* A line that repeats at every frame is printed once. */
HRESULT report(const char *function, HRESULT result) {
    static __thread char last[sizeof cause + 64];
    char line[sizeof last];
    if (FAILED(result)) {
        snprintf(line, sizeof line, "gpufs: %s: %s\n", function, cause);
        if (strcmp(line, last) != 0)
            fputs(strcpy(last, line), stderr);
    }
    return result;
}
