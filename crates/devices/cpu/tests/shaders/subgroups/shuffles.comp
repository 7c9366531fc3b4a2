// Broadcasts, shuffles and quads, of each width.
// groups: 2 1 1
// buffer 0: 9*152
// expect 0: 0*152
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 76) in;
#include "../common.glsl"
#include "lanes.glsl"
#define FROM(T, got, lane) { T x = got; CHECK(!is_active(lane) || x == T(number(lane))) }

void check() {
    uint own = number(LANE), far = own >> 27;
    FROM(uint, subgroupBroadcastFirst(own), findLSB(active_lanes))
    FROM(uint, subgroupBroadcast(own, 8u), 8u)
    FROM(uint, subgroupShuffle(own, far), far)
    FROM(uint, subgroupShuffle(own, GROUP + 17u), GROUP + 17u)
    FROM(uint, subgroupShuffleXor(own, 16u), LANE ^ 16u)
    FROM(uint, subgroupShuffleXor(own, GROUP + 1u), LANE ^ GROUP + 1u)
    FROM(uint, subgroupShuffleUp(own, 3u), LANE - 3u)
    FROM(uint, subgroupShuffleDown(own, GROUP + 9u), LANE + GROUP + 9u)
    FROM(uint, subgroupQuadBroadcast(own, 2u), LANE & ~3u | 2u)
    FROM(uint, subgroupQuadSwapHorizontal(own), LANE ^ 1u)
    FROM(uint, subgroupQuadSwapVertical(own), LANE ^ 2u)
    FROM(uint, subgroupQuadSwapDiagonal(own), LANE ^ 3u)
    FROM(uint8_t, subgroupShuffle(uint8_t(own), far), far)
    FROM(i16vec2, subgroupShuffleXor(i16vec2(own), 5u), LANE ^ 5u)
    FROM(double, subgroupShuffle(double(own), far), far)
    bool odd = subgroupShuffle(LANE % 2u == 1u, far);
    CHECK(!is_active(far) || odd == (far % 2u == 1u))
}

#include "masks.glsl"
