// groups: 2 1 2
// buffer 1: random*422
// buffer 0: @10080
// crc32 0: 0x60539023
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 3, local_size_y = 5, local_size_z = 7) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#define EXCHANGE
#include "shape.glsl"
