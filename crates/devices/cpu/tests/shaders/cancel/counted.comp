// Loops with constant counts that would take centuries together.
// groups: 1 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"

void main() {
    for (uint a = 0u; a < 1000u; a++) for (uint b = 0u; b < 1000u; b++) for (uint c = 0u; c < 1000u; c++)
        for (uint d = 0u; d < 1000u; d++) for (uint e = 0u; e < 1000u; e++) for (uint f = 0u; f < 1000u; f++)
            step_to(trail >> 3 ^ LOCAL);
    put(trail);
}
