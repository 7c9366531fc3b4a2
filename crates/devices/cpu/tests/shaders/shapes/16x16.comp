// groups: 2 2 1
// buffer 1: random*1026
// buffer 0: @24576
// crc32 0: 0x40261c5a
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16, local_size_y = 16) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
