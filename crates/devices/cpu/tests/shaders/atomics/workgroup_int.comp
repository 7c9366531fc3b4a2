// groups: 3 1 1
// buffer 0: @6192
// crc32 0: 0xa6072a1d
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 43) in;
#include "../common.glsl"
#define T int
shared T cells[51];
#include "operations.glsl"

void main() {
    for (uint k = LOCAL; k < 51u; k += SIZE) cells[k] = T(k * 99u);
    barrier();
    operate(T(ID) * T(0x9e3779b9d1b54ac3ul), LOCAL + 8u);
    barrier();
    put(uint64_t(cells[LOCAL]));
}
