// A stray atomic changes nothing and gives zero.
// push: 0
// buffer 1: @199
// crc32 1: 0xa93506f8
// buffer 0: @480
// crc32 0: 0x58ae93f6
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) buffer Words { uint words[]; };
shared uint tile[49];

void visit(uint i) {
    uint old = 0u, old_in_tile = 0u;
    IF_INSIDE(words, i) old = atomicAdd(words[i], LOCAL + 1u);
    IF_INSIDE(tile, i) old_in_tile = atomicXor(tile[i], LOCAL + 1u);
    if (i >= 49u) step_to(old | old_in_tile);
}

#include "indices.glsl"

void main() {
    for (uint k = LOCAL; k < 49u; k += SIZE) tile[k] = 0u;
    barrier();
    visit_all(49u);
    barrier();
    put(trail); put(tile[LOCAL]); put(tile[LOCAL + 9u]);
}
