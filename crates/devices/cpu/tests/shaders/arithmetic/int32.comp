// groups: 16 1 1
// buffer 1: u32 edges
// buffer 0: @125952
// crc32 0: 0x704b471a
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define BITS 32
#define T uint
#define S int
#include "integer.glsl"
