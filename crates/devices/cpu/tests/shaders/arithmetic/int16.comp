// groups: 16 1 1
// buffer 1: u16 edges
// buffer 0: @125952
// crc32 0: 0x9cba57e6
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define BITS 16
#define T uint16_t
#define S int16_t
#include "integer.glsl"
