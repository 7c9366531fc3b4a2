// Indices whose bounds miss an array's by one, at either end. Each is written and read back, so a check that was
// wrongly left out shows even where the memory beyond holds zeroes.
// push: 3
// buffer 0: @3168
// crc32 0: 0xe681e046
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 24) in;
#include "../common.glsl"
layout(push_constant) uniform Push { int three; };
shared uint tile[16];
uint mine[16];

#define PROBE(index) { \
    int at = int(index); \
    IF_INSIDE(tile, at) tile[at] = uint(at) | 1u; \
    IF_INSIDE(mine, at) mine[at] = LOCAL + 1u; \
    barrier(); \
    put(READ(tile, at) + (READ(mine, at) << 8)); \
    barrier(); \
}

void main() {
    int x = int(LOCAL) - three;
    PROBE(min(uint(x), 16u)) PROBE(min(x, 15)) PROBE(clamp(x, 0, 16)) PROBE(clamp(x, -1, 15)) PROBE(x & 16)
    PROBE(uint(x) % 17u) PROBE(x - x / 16 * 16) PROBE((x & 15) + 1) PROBE((x & 15) - 1) PROBE(16 - (x & 15))
    PROBE((x & 7) * 2 + 2) PROBE(x & 3 | x & 16) PROBE(x & 8 ^ x & 24) PROBE((LOCAL + 9u) / 2u) PROBE(LOCAL + 9u >> 1)
    PROBE(x > 5 ? 16 : x & 15) PROBE(int8_t(x * 64) >> 4) PROBE(uint8_t(x) >> 4 << 1) PROBE(max(x & 15, 16))
    for (int k = 14; k <= 16; k++) PROBE(k)
    for (int k = 1 - three; k < 2; k++) PROBE(k)
    for (uint k = 1u; k < 17u; k += 5u) PROBE(k)
    for (uint k = 0u; k < 2u; k++) PROBE(k + (LOCAL & 15u))
    uint k = 0u;
    for (; k < 16u; k++) step_to(k);
    PROBE(k)
}
