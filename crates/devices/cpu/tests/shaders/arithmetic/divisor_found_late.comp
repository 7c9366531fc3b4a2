// Divisors that are constant powers of two, though only LLVM's instruction selection can tell.
// push: 96
// expect 0: 5..37  5..37  1*3 2*4 3*4 4*4 5*4 6*4 7*4 8*4 9
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint any; };

void main() {
    uint zero = (any * 32u) & 7u, x = LOCAL + any - 91u;
    put(x / max(zero, 1u));
    put(int(x) / int(zero + 1u));
    put(x / (zero + 4u));
}
