// groups: 3 2 2
// buffer 1: random*770
// buffer 0: @18432
// crc32 0: 0xa200c5d0
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4, local_size_y = 4, local_size_z = 4) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
