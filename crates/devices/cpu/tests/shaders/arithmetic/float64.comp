// The checksum is of the same operations in NumPy.
// groups: 16 1 1
// buffer 1: f64 edges
// buffer 0: @104448
// crc32 0: 0xd92af9b5
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define T double
#define BITS_OF doubleBitsToUint64
#include "float.glsl"
