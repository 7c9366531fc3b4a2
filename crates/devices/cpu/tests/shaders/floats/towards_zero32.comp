// RoundingModeRTZ, for every pair of edge values. The checksum comes from exact fractions.
// buffer 0: f32 edges
// buffer 1: f32 0*768
// crc32 1: 0x2c869f10
#version 450
#extension GL_GOOGLE_include_directive : require
#define FLOAT float
#define BITS 32
#include "towards_zero.glsl"
