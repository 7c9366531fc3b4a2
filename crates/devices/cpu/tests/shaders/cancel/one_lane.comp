// One lane never leaves its loop.
// groups: 1 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
#include "../common.glsl"

void main() {
    for (uint k = LOCAL == 37u ? 1u : 2u; k % 8u != results[0]; k += 2u) step_to(k);
    put(trail);
}
