// Lanes that add different amounts to one word get ranges that neither overlap nor leave gaps.
// groups: 6 1 1
// buffer 1: @1440
// expect 0: 360 60*6
// expect 1: 1*360
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 48) in;
#include "../common.glsl"
layout(binding = 1) buffer Cells { uint cells[]; };
shared uint used, base;

void main() {
    if (LOCAL == 0u) used = 0u;
    barrier();
    uint wanted = LOCAL % 4u, at = 0u;
    if (wanted == 3u) wanted = 2u;
    if (wanted != 0u) at = atomicAdd(used, wanted);
    barrier();
    if (LOCAL == 47u) { base = atomicAdd(results[0], used); results[1u + GROUP] = used; }
    barrier();
    for (uint k = 0u; k < wanted; k++) cells[base + at + k] += 1u;
}
