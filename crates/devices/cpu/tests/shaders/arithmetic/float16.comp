// The checksum is of the same operations in NumPy.
// groups: 16 1 1
// buffer 1: f16 edges
// buffer 0: @104448
// crc32 0: 0x12388fd4
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define T float16_t
#define BITS_OF float16BitsToUint16
#include "float.glsl"
