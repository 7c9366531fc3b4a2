// RoundingModeRTZ, for every pair of edge values. The checksum comes from exact fractions.
// buffer 0: f16 edges
// buffer 1: f16 0*768
// crc32 1: 0x91b82bdb
#version 450
#extension GL_GOOGLE_include_directive : require
#define FLOAT float16_t
#define BITS 16
#include "towards_zero.glsl"
