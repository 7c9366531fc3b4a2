// groups: 9 5 1
// buffer 1: random*182
// buffer 0: @4320
// crc32 0: 0xa2168f26
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 2, local_size_y = 2) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
