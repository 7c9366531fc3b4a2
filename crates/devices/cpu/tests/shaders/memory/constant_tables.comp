// Constant arrays of scalars, vectors and structs, and a copy of one that is then changed.
// groups: 3 1 1
// buffer 0: @2520
// crc32 0: 0xaa7ea587
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 21) in;
#include "../common.glsl"
struct Entry { int8_t small; uint64_t wide; bool flag; };
const uint PRIMES[] = uint[](2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59);
const vec2 CORNERS[2][2] = vec2[][](vec2[](vec2(0, 1), vec2(2, 3)), vec2[](vec2(4, 5), vec2(6, 7)));
const Entry ENTRIES[] = Entry[](Entry(int8_t(-1), 1ul << 40, true), Entry(int8_t(7), 9ul, false));

void main() {
    put(PRIMES[ID % 17u]); put(PRIMES[GROUP]); put(PRIMES[min(LOCAL, 16u)]); put(CORNERS[ID & 1u][GROUP / 2u]);
    Entry entry = ENTRIES[LOCAL / 3u & 1u];
    put(int(entry.small)); put(entry.wide); put(entry.flag);
    uint copy[17] = PRIMES;
    copy[LOCAL % 17u] = 0u;
    for (uint k = 0u; k < 17u; k++)
        step_to(copy[k] * PRIMES[16u - k]);
    put(trail);
}
