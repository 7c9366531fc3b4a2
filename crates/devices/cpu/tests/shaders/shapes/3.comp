// groups: 23 1 2
// buffer 1: random*140
// buffer 0: @3312
// crc32 0: 0xea75a9b2
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 3) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
