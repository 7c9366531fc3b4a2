// groups: 16 1 1
// buffer 1: u8 edges
// buffer 0: @125952
// crc32 0: 0x1fb8bfe7
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define BITS 8
#define T uint8_t
#define S int8_t
#include "integer.glsl"
