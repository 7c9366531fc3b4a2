// Stray reads of a constant table, a uniform buffer and the push constants.
// push: 0 11 22 33 44 55 66 77
// buffer 1: 1..10
// buffer 0: @15692
// crc32 0: 0x21a1ea8d
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
const uint TABLE[] = uint[](2, 3, 5, 7, 11, 13, 17);
layout(push_constant) uniform Push { uint zero, pushed[7]; };
layout(binding = 1, scalar) uniform Block { uint before[2], listed[7]; };

void visit(uint i) { put(READ(TABLE, i) | READ(pushed, i) << 8 | READ(listed, i) << 16); }

#define HAS_PUSH
#include "indices.glsl"

void main() { visit_all(7u); }
