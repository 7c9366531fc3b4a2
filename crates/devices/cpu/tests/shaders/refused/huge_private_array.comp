// refused: bytes for its variables
// buffer 0: 0
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
#include "../common.glsl"

void main() {
    uint huge[500000000];
    huge[results[0]] = 1u;
    put(huge[results[1]]);
}
