// A uniform loop, in workgroups enough for every thread.
// groups: 64 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
#include "../common.glsl"

void main() {
    uint limit = results[0];
    for (uint k = 1u; k != limit; k += 2u) step_to(k);
    put(trail);
}
