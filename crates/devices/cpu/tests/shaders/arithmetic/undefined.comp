// What SPIR-V leaves undefined does not trap, and is the same on every backend.
// groups: 16 1 1
// buffer 0: @61440
// buffer 1: edges
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define T uint

void operate(uint a, uint b) {
    int p = int(a), q = int(b);
    put(a / b); put(a % b); put(p / q); put(p % q); put(a << b); put(a >> b); put(p >> b);
    put(int(int8_t(p) / int8_t(q))); put(int(int16_t(p) % int16_t(q))); put(uint(uint8_t(a) << uint8_t(b)));
    put(uint64_t((int64_t(p) << 32) / int64_t(q))); put(uint64_t(a) << b);
    float x = uintBitsToFloat(a) * float(q);
    put(int(x)); put(uint(x)); put(uint64_t(int64_t(x))); put(int(int8_t(x))); put(bitfieldExtract(a, q, p));
}

#include "operands.glsl"
