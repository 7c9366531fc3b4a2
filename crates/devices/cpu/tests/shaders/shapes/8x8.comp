// groups: 3 2 1
// buffer 1: random*386
// buffer 0: @9216
// crc32 0: 0x1511edbc
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8, local_size_y = 8) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
