// groups: 67 2 2
// buffer 1: random*270
// buffer 0: @6432
// crc32 0: 0x74f9274a
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 1) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
