// A loop that does nothing, which spirv-opt would delete.
// optimise: no
// groups: 1 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8) in;
#include "../common.glsl"

void main() {
    while (true) {}
}
