// The workgroup that finishes last sees what all the others wrote before their fence.
// groups: 60 1 1
// buffer 1: @1924
// expect 0: 114960
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8) in;
#include "../common.glsl"
layout(binding = 1) coherent buffer Parts { uint finished, parts[]; };
shared bool last;

void main() {
    parts[ID] = ID;
    memoryBarrierBuffer();
    barrier();
    if (LOCAL == 0u) last = atomicAdd(finished, 1u) == 59u;
    barrier();
    if (!last) return;
    memoryBarrierBuffer();
    for (uint k = LOCAL; k < TOTAL; k += SIZE) atomicAdd(results[0], parts[k]);
}
