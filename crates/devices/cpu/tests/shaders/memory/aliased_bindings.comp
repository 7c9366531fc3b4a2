// Two bindings on one buffer see each other's writes, whatever their types.
// groups: 2 1 1
// buffer 1: 0*80
// alias 2: 1
// alias 3: 1
// expect 0: 0*80 1..81 0x700*80 5*80
// expect 1: 5*80
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) buffer First { uint first[]; };
layout(binding = 2) buffer Second { uint second[]; };
layout(binding = 3) buffer Bytes { uint8_t bytes[]; };

void main() {
    put(first[ID]);
    second[ID] = ID + 1u;
    memoryBarrierBuffer();
    put(first[ID]);
    bytes[4u * ID] = uint8_t(0);
    bytes[4u * ID + 1u] = uint8_t(7);
    memoryBarrierBuffer();
    put(second[ID]);
    first[ID] = 0u;
    for (uint k = 0u; k < 5u; k++) {
        second[ID] = first[ID] + 1u;
        memoryBarrierBuffer();
    }
    put(first[ID]);
}
