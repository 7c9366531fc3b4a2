// A dividend passes 0 between two lanes, so the quotients lack their usual pattern, though the first lane's is in bounds.
// Each barrier keeps one load's failed check from covering for the next.
// push: i32 -2 -4
// buffer 1: 1..1001
// expect 0: 295 296 1..31
// expect 0: 1*4 0*28
// expect 0: 8 9*7 10*4 11*4 12*4 13*4 14*4 15*4
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint two_before, four_before; };
layout(binding = 1) buffer Words { uint words[]; };

void main() {
    put(words[(two_before + LOCAL) % 1000u]);
    barrier();
    put(words[((four_before + LOCAL) >> 2) - 0x3fffffffu]);
    barrier();
    put(words[int(four_before + LOCAL) / 4 + 8]);
}
