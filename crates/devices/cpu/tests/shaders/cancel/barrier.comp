// A loop with a barrier in it.
// groups: 2 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 100) in;
#include "../common.glsl"

void main() {
    while (results[0] == 0u) {
        barrier();
        step_to(LOCAL);
    }
    put(trail);
}
