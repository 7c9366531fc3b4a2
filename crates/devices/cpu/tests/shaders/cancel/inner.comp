// The endless loop is inside a short one, and holds another.
// groups: 1 1 1
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"

void main() {
    for (uint a = 0u; a < 3u; a++)
        for (uint b = 1u; b != results[0]; b += 2u)
            for (uint c = 0u; c < 4u; c++) step_to(a + b + c + LOCAL);
    put(trail);
}
