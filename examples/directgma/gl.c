/* DirectGMA in OpenGL. The source reads its framebuffer into the sink's buffers, which the sink makes a texture of.
 *
 *     cc gl.c -o gl -lEGL -lOpenGL
 *     gpufs directgma -- sh -c './gl sink | ./gl source'
 */

#include "gl.h"

static GLuint slots[SLOTS];
static uint64_t surfaces[SLOTS], markers[SLOTS];

/* One texture is bound, and is the framebuffer. */
static void start(void) {
    GLuint texture, framebuffer;
    start_gl();
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, WIDTH, HEIGHT, 0, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, texture, 0);
    glGenBuffers(SLOTS, slots);
}

static void sink(uint32_t flipped) {
    static uint32_t pixels[PIXELS];
    start();
    for (int i = 0; i < SLOTS; i++) {
        glBindBuffer(GL_BUS_ADDRESSABLE_MEMORY_AMD, slots[i]);
        glBufferData(GL_BUS_ADDRESSABLE_MEMORY_AMD, BYTES, NULL, GL_DYNAMIC_DRAW);
    }
    glMakeBuffersResidentAMD(SLOTS, slots, surfaces, markers);
    CHECK(glGetError() == GL_NO_ERROR);
    glBindBuffer(GL_BUS_ADDRESSABLE_MEMORY_AMD, 0);
    for (int i = 0; i < SLOTS; i++)
        announce(surfaces[i], markers[i]);

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        glBindBuffer(GL_PIXEL_UNPACK_BUFFER, slots[frame % SLOTS]);
        glWaitMarkerAMD(slots[frame % SLOTS], frame);
        glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
        glReadPixels(0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
        CHECK(glGetError() == GL_NO_ERROR);
        consume(frame, pixels, flipped);
    }
}

static void source(void) {
    start();
    for (int i = 0; i < SLOTS; i++) {
        hear(&surfaces[i], &markers[i]);
        glBindBuffer(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, slots[i]);
        glBufferBusAddressAMD(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, BYTES, surfaces[i], markers[i]);
        CHECK(glGetError() == GL_NO_ERROR);
    }
    glBindBuffer(GL_EXTERNAL_PHYSICAL_MEMORY_AMD, 0);

    for (uint32_t frame = 1; frame <= FRAMES; frame++) {
        glTexSubImage2D(GL_TEXTURE_2D, 0, 0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, paint(frame));
        await_slot(frame);
        glBindBuffer(GL_PIXEL_PACK_BUFFER, slots[frame % SLOTS]);
        glReadPixels(0, 0, WIDTH, HEIGHT, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
        glWriteMarkerAMD(slots[frame % SLOTS], frame, markers[frame % SLOTS]);
        glFlush();
        CHECK(glGetError() == GL_NO_ERROR);
    }
}

int main(int argc, char **argv) { return play(argc, argv, sink, source); }
