// Fallthrough, a default in the middle, shared and negative labels, and switches inside each other.
// groups: 5 1 1
// buffer 0: @1380
// crc32 0: 0x6f3dac0f
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 23) in;
#include "../common.glsl"

void choose(int x, int y) {
    switch (x) {
    case -3: step_to(1u);
    case 0: case 7: step_to(2u); if (y == 1) break;
    default: step_to(3u);
    case 2: step_to(4u); break;
    case 1000000: return;
    case 3:
        switch (y) {
        case 0: step_to(5u); break;
        case 1: return;
        case 2: for (int k = 0; k < 5; k++) { if (k == x) break; step_to(6u); }
        }
    case 4: step_to(7u);
    }
    step_to(8u);
}

void main() {
    choose(int(LOCAL % 12u) - 4, int(GROUP)); put(trail);
    choose(int(GROUP), int(LOCAL % 4u)); put(trail);
    choose(int(LOCAL & 1u) * 1000000, 0); put(trail);
}
