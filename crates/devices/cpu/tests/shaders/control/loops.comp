// Loops that lanes leave one by one, and the uniform values that they take out with them.
// groups: 3 1 1
// buffer 0: @1680
// crc32 0: 0xaa31ac7e
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 35) in;
#include "../common.glsl"

void main() {
    uint i = 0u, last = 99u;
    for (; i < 40u; i++) {
        if (i * i > LOCAL * 9u) break;
        if (i % 3u == GROUP) continue;
        last = i * 7u;
    }
    put(i); put(last);

    uint n = ID + 1u, turns = 0u;
    while (n != 1u) { n = n % 2u == 0u ? n / 2u : 3u * n + 1u; turns++; }
    put(turns);

    do { if (++n % 2u == 0u) continue; step_to(n); } while (n < LOCAL % 7u);
    for (uint k = LOCAL; k < 10u * GROUP; k += 4u) step_to(k);
    for (int k = int(GROUP); k >= 0; k--) step_to(uint(k));
    for (uint k = 0xfffffff0u + LOCAL % 16u; k > 5u; k++) step_to(k);
    for (uint8_t k = uint8_t(250); k != uint8_t(GROUP); k++) step_to(uint(k));
    for (float k = 0.0; k < float(LOCAL); k += 7.5) step_to(uint(k));
    while (true) { if (trail % 5u == 0u) break; trail += 3u; if (trail % 7u == 0u) { step_to(9u); break; } }
    put(trail);
}
