// RoundingModeRTZ, for every pair of edge values. The checksum comes from exact fractions.
// buffer 0: f64 edges
// buffer 1: f64 0*512
// crc32 1: 0xa7214ef2
#version 450
#extension GL_GOOGLE_include_directive : require
#define FLOAT double
#define BITS 64
#include "towards_zero.glsl"
