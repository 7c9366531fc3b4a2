// groups: 2 3 1
// buffer 1: random*602
// buffer 0: @14400
// crc32 0: 0xdc709412
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 10, local_size_y = 10) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#define EXCHANGE
#include "shape.glsl"
