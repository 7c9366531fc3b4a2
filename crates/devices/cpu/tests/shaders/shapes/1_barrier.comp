// groups: 9 2 1
// buffer 1: random*20
// buffer 0: @432
// crc32 0: 0x7f0d50c1
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 1) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#define EXCHANGE
#include "shape.glsl"
