/* What the grabber and the viewer agree on.
 *
 * Frames go round a few buffers that the viewer owns. A buffer's marker says whose turn it is: on lap N the grabber
 * waits for 2N, writes a frame and sets 2N + 1; the viewer waits for that, uses the frame and sets 2N + 2. */

#ifndef FRAMES_H
#define FRAMES_H

#include <gpufs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 640, HEIGHT = 480, BUFFERS = 3 };

/* The simulated camera's picture. */
static inline uint8_t pixel(int64_t frame, int x, int y) { return (uint8_t)((x + frame) ^ y); }

static inline void check(int status) {
    if (status != GPUFS_OK) {
        fprintf(stderr, "%s\n", gpufs_last_error());
        exit(1);
    }
}

#endif
