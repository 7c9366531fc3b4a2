// Who is active inside and after loops, switches and early returns.
// buffer 0: 9*64
// expect 0: 0*64
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
#include "../common.glsl"
#include "lanes.glsl"
#define ACTIVE(lanes) CHECK(subgroupBallot(true).x == (lanes))

void leave_early() {
    if (LANE < 8u) return;
    ACTIVE(0xffffff00u)
}

void main() {
    for (uint turn = 0u; turn <= LANE; turn++) {
        ACTIVE(~0u << turn)
        if (LANE % 2u == 0u) continue;
        ACTIVE(~0u << turn & 0xaaaaaaaau)
    }
    ACTIVE(~0u)
    switch (LANE / 8u) {
    case 0u: ACTIVE(0xffu) break;
    case 2u: ACTIVE(0xff0000u) break;
    }
    ACTIVE(~0u)
    leave_early();
    ACTIVE(~0u)
    uint turns = 0u;
    for (bool served = false; !served; turns++) served = subgroupBroadcastFirst(LANE % 5u) == LANE % 5u;
    CHECK(turns == LANE % 5u + 1u)
    if (LANE >= 20u) { put(failed_line); return; }
    ACTIVE(0xfffffu)
    put(failed_line);
}
