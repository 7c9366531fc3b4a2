// Reductions and scans of the other widths, floats and booleans.
// buffer 0: 9*45
// expect 0: 0*45
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 45) in;
#include "../common.glsl"
#include "lanes.glsl"
#define WIDE(lane) (uint64_t(number(lane)) * 0x100000003ul)
#define SMALL(lane) (int(number(lane) >> 28) - 8)
#define POWER(lane) (lane % 3u == 0u ? 2.0 : -0.5)
#define FLAG(lane) (lane % 7u != 3u)
#define BOTH(a, b) (a && b)
#define EITHER(a, b) (a != b)
#define INFINITY uintBitsToFloat(0x7f800000u)

void check() {
    COMBINE(int8_t, Min, min, 127, number, 4u)
    COMBINE(uint16_t, Max, max, 0, number, 8u)
    COMBINE(uint64_t, Add, ADD, 0, WIDE, 16u)
    COMBINE(float, Add, ADD, 0, SMALL, 4u)
    COMBINE(float, Max, max, -INFINITY, SMALL, 2u)
    COMBINE(double, Mul, MUL, 1, POWER, 8u)
    COMBINE(float16_t, Min, min, INFINITY, SMALL, 4u)
    COMBINE(bool, And, BOTH, true, FLAG, 4u)
    COMBINE(bool, Xor, EITHER, false, FLAG, 8u)
}

#include "masks.glsl"
