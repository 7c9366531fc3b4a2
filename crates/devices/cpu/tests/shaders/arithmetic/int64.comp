// groups: 16 1 1
// buffer 1: u64 edges
// buffer 0: @211968
// crc32 0: 0x39197ecf
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define BITS 64
#define T uint64_t
#define S int64_t
#include "integer.glsl"
