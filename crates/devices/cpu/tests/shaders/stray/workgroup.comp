// Stray accesses to one workgroup array do not reach those beside it.
// push: 0
// buffer 0: @800
// crc32 0: 0x39a190e7
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
shared uint below[40], tile[49], above[40];

void visit(uint i) {
    uint old = READ(tile, i);
    step_to(old);
    IF_INSIDE(tile, i) tile[i] = old * 3u + LOCAL;
}

#define BETWEEN_VISITS barrier();
#include "indices.glsl"

void main() {
    below[LOCAL] = above[LOCAL] = 7u;
    for (uint k = LOCAL; k < 49u; k += SIZE) tile[k] = k + 1u;
    barrier();
    visit_all(49u);
    put(trail); put(below[LOCAL]); put(above[LOCAL]); put(tile[LOCAL]); put(tile[LOCAL + 9u]);
}
