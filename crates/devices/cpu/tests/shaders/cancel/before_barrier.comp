// One subgroup spins while the rest wait at a barrier.
// groups: 1 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 100) in;
#include "../common.glsl"

void main() {
    if (LOCAL == 50u)
        while (atomicAdd(results[0], 0u) == 0u) {}
    barrier();
    results[1] = 1u;
}
