// Reductions and scans of 32-bit integers, varying and uniform.
// buffer 0: 9*45
// expect 0: 0*45
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 45) in;
#include "../common.glsl"
#include "lanes.glsl"
#define ODD(lane) (number(lane) | 1u)
#define SAME(lane) (GROUP + 3u)

void check() {
    COMBINE(uint, Add, ADD, 0, number, 4u)
    COMBINE(uint, Mul, MUL, 1, ODD, 2u)
    COMBINE(uint, Min, min, ~0u, number, 8u)
    COMBINE(int, Max, max, 0x80000000, number, 16u)
    COMBINE(uint, And, AND, ~0u, number, 1u)
    COMBINE(uint, Or, OR, 0, number, 2u)
    COMBINE(uint, Xor, XOR, 0, SAME, 32u)
    COMBINE(uint, Add, ADD, 0, SAME, 8u)
}

#include "masks.glsl"
