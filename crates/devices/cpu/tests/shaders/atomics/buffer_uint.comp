// groups: 3 1 1
// buffer 1: u32 random*137
// crc32 1: 0x8eba4fd6
// buffer 0: @5160
// crc32 0: 0xf123b311
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 43) in;
#include "../common.glsl"
#define T uint
layout(binding = 1) buffer Cells { T cells[]; };
#include "operations.glsl"

void main() { operate(T(ID) * T(0x9e3779b9d1b54ac3ul), ID + 8u); }
