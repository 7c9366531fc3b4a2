// The checksum is of the same operations in NumPy.
// groups: 16 1 1
// buffer 1: f32 edges
// buffer 0: @104448
// crc32 0: 0x6b9f4c31
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define T float
#define BITS_OF floatBitsToUint
#include "float.glsl"
