// A byte's index wraps around between two lanes, in a buffer so long that the places after 2^32 exist.
// push: 0xfffffffe
// buffer 1: u8 3..33 @0xfffffffe 1 2 99*64
// expect 0: 1..33
// expect 1: u8 103..133 0 @0xfffffffe 101 102 99*64
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint start; };
layout(binding = 1) buffer Bytes { uint8_t bytes[]; };

void main() {
    put(uint(bytes[start + LOCAL]));
    bytes[start + LOCAL] += uint8_t(100);
}
