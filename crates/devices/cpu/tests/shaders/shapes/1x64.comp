// groups: 5 2 1
// buffer 1: random*642
// buffer 0: @15360
// crc32 0: 0x52d98208
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 1, local_size_y = 64) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
#include "shape.glsl"
