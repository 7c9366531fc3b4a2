// Uniform and divergent ifs inside each other, with arms that no lane or every lane takes.
// groups: 4 1 1
// buffer 0: @2880
// crc32 0: 0x61304847
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 45) in;
#include "../common.glsl"

void main() {
    uint x = 5u, y = GROUP;
    if (GROUP % 2u == 0u) {
        if (LOCAL < 20u) x = 6u; else if (LOCAL % 2u == 0u) y += 10u; else step_to(1u);
    } else if (LOCAL >= 32u) {
        if (GROUP == 3u) x = y; else y = x;
        if (LOCAL < 32u) step_to(2u);
        if (LOCAL > 8u) step_to(3u);
    }
    put(x); put(y);
    if (LOCAL == 44u) put(77u);
    if (x == y) {} else step_to(4u);
    if (GROUP != 0u && 100u / GROUP > 40u) step_to(5u);
    if (LOCAL != 0u) step_to(1000u / LOCAL);
    put(trail);
}
