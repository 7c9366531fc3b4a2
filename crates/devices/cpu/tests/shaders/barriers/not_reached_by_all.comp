// Barriers that only some reach do not hang, and a later one still waits for everybody.
// buffer 0: 0*96
// expect 0: 5*32 3*32 1*32
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 96) in;
#include "../common.glsl"
shared uint tile[96];

void main() {
    tile[LOCAL] = 0u;
    for (uint turn = 0u; turn < LOCAL / 32u * 2u + 1u; turn++) {
        barrier();
        if (LOCAL >= 40u) barrier();
        tile[LOCAL]++;
    }
    barrier();
    put(tile[95u - LOCAL]);
}
