// groups: 13 3 1
// buffer 1: random*158
// buffer 0: @3744
// crc32 0: 0xf09bcd83
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#define EXCHANGE
#include "shape.glsl"
