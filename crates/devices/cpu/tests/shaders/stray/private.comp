// Stray accesses to a private array reach neither other variables nor other invocations.
// push: 0
// buffer 0: @160
// crc32 0: 0x97914dc8
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
uint below[3], mine[21], above[3];

void visit(uint i) {
    uint old = READ(mine, i);
    step_to(old);
    IF_INSIDE(mine, i) mine[i] = old * 3u + LOCAL;
}

#include "indices.glsl"

void main() {
    for (uint k = 0u; k < 21u + zero; k++) below[k % 3u] = above[k % 3u] = mine[k] = k + LOCAL;
    visit_all(21u);
    for (uint k = 0u; k < 21u + zero; k++) step_to(below[k % 3u] + above[k % 3u] + mine[k]);
    put(trail);
}
