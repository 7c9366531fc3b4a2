/* What the programs here share. Each is a sink or a source, and any sink goes with any source:
 *
 *     ./opencl sink | ./gl source
 *
 * The sink prints the bus addresses of its buffers, and then a line whenever it has done with one. The frames go the
 * other way, over the bus, and the sink checks every byte. */

#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 250, HEIGHT = 131, PIXELS = WIDTH * HEIGHT, BYTES = 4 * PIXELS, SLOTS = 2, FRAMES = 12 };

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))

static inline uint32_t pixel(uint32_t frame, uint32_t index) { return (index + 1) * 2654435761u ^ frame * 40503u; }

static inline const uint32_t *paint(uint32_t frame) {
    static uint32_t pixels[PIXELS];
    for (uint32_t i = 0; i < PIXELS; i++)
        pixels[i] = pixel(frame, i);
    return pixels;
}

static inline void announce(uint64_t surface, uint64_t marker) {
    printf("%d 0x%" PRIx64 " 0x%" PRIx64 "\n", BYTES, surface, marker);
    fflush(stdout);
}

static inline void hear(uint64_t *surface, uint64_t *marker) {
    CHECK(scanf("%*d %" SCNx64 " %" SCNx64, surface, marker) == 2);
}

/* `flipped` are the bits that a filter on the way has inverted. */
static inline void consume(uint32_t frame, const void *pixels, uint32_t flipped) {
    for (uint32_t i = 0; i < PIXELS; i++)
        CHECK(((const uint32_t *)pixels)[i] == (pixel(frame, i) ^ flipped));
    puts("free");
    fflush(stdout);
}

static inline void await_slot(uint32_t frame) {
    char word[8];
    CHECK(frame <= SLOTS || scanf("%7s", word) == 1);
}

static inline int play(int argc, char **argv, void (*sink)(uint32_t flipped), void (*source)(void)) {
    if (argc == 2 && strcmp(argv[1], "source") == 0) {
        source();
        while (getchar() != EOF) {}
    } else if (argc >= 2 && strcmp(argv[1], "sink") == 0) {
        sink(argc > 2 ? (uint32_t)strtoul(argv[2], NULL, 0) : 0);
        fprintf(stderr, "%d frames arrived intact\n", FRAMES);
    } else {
        fprintf(stderr, "usage: %s sink [FLIPPED_BITS] | %s source\n", argv[0], argv[0]);
        return 2;
    }
    return 0;
}
