// Those that remain pass barriers after others have returned: part of a subgroup, whole subgroups, or a workgroup.
// groups: 3 1 1
// buffer 0: 7*300
// expect 0: 1..100 0  101..140 100  7*160
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 100) in;
#include "../common.glsl"
shared uint tile[100];

void main() {
    if (ID >= 140u) return;
    uint left = min(140u - GROUP * SIZE, SIZE), value = ID;
    for (uint hop = 0u; hop <= left; hop++) {
        tile[LOCAL] = value;
        barrier();
        value = tile[(LOCAL + 1u) % left];
        barrier();
    }
    put(value);
}
