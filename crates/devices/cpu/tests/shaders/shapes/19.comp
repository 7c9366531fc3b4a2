// groups: 5 1 1
// buffer 1: random*97
// buffer 0: @2280
// crc32 0: 0xb57c7384
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 19) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
