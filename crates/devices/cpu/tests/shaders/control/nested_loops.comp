// Breaks, continues and returns from deep inside loops.
// groups: 2 1 1
// buffer 0: @2296
// crc32 0: 0x998f64fe
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 41) in;
#include "../common.glsl"

uint search(uint goal) {
    for (uint a = 1u; a < 6u; a++) {
        if (a == goal % 7u) continue;
        for (uint b = 0u; b < a + GROUP; b++) {
            uint c = 0u;
            do {
                if (a * b * c == goal) return a * 100u + b * 10u + c;
                if (c > b) break;
                step_to(c);
            } while (++c < 4u);
            if (c == goal % 5u) break;
            if (b == 2u) continue;
            step_to(b);
        }
        step_to(a);
    }
    return 0u;
}

void main() {
    for (uint k = 0u; k < 3u; k++) {
        put(search(LOCAL + k));
        put(trail);
        if (trail % 5u == 0u) return;
    }
    put(search(GROUP + 6u));
}
