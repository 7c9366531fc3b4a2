// groups: 2 1 1
// buffer 1: random*2050
// buffer 0: @49152
// crc32 0: 0xda9ec9b9
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 1024) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#define EXCHANGE
#include "shape.glsl"
