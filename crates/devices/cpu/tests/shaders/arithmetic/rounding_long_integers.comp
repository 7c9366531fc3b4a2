// A 64-bit integer rounds once on its way to a float. The first four are 1 away from a tie, which a double would make them.
// buffer 1: i64 0x4000004000000001 0x400000bfffffffff -4611686293305294849 -4611686843061108735
// buffer 1: i64 0x4000004000000000 0x20000020000001 -16777219 2047
// expect: u32 0x5e800001 0x5e800001 0xde800001 0xde800001 0x5e800000 0x5a000001 0xcb800002 0x44ffe000
// expect: u32 0x5e800001 0x5e800001 0x5f400000 0x5f3fffff 0x5e800000 0x5a000001 0x5f800000 0x44ffe000
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { int64_t wide[8]; };

void main() {
    put(float(wide[LOCAL]));
    put(float(uint64_t(wide[LOCAL])));
}
