// groups: 3 1 1
// buffer 1: i64 random*137
// crc32 1: 0x1698b077
// buffer 0: @5160
// crc32 0: 0xa35e1cff
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 43) in;
#include "../common.glsl"
#extension GL_EXT_shader_atomic_int64 : require
#define T int64_t
layout(binding = 1) buffer Cells { T cells[]; };
#include "operations.glsl"

void main() { operate(T(ID) * T(0x9e3779b9d1b54ac3ul), ID + 8u); }
