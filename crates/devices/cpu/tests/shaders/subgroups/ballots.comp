// Builtins, votes and ballots, in a workgroup whose rows are not subgroups.
// groups: 2 1 1
// buffer 0: 9*150
// expect 0: 0*150
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 5, local_size_y = 5, local_size_z = 3) in;
#include "../common.glsl"
#include "lanes.glsl"

void check() {
    CHECK(gl_SubgroupSize == 32u && gl_NumSubgroups == 3u)
    CHECK(gl_SubgroupID == LOCAL / 32u && gl_SubgroupInvocationID == LANE)
    uint own = 1u << LANE, below = own - 1u, thirds = 0x49249249u & active_lanes;
    CHECK(gl_SubgroupEqMask == uvec4(own, 0, 0, 0) && gl_SubgroupLtMask.x == below && gl_SubgroupGeMask.x == ~below)
    CHECK(gl_SubgroupLeMask.x == (below | own) && gl_SubgroupGtMask == uvec4(~(below | own), 0, 0, 0))
    CHECK(subgroupElect() == (LANE == findLSB(active_lanes)))
    bool third = LANE % 3u == 0u;
    CHECK(subgroupAny(third) == (thirds != 0u))
    CHECK(subgroupAll(third) == (thirds == active_lanes))
    CHECK(subgroupAllEqual(vec2(GROUP, LANE / 16u)) == (active_lanes >> 16 == 0u || active_lanes << 16 == 0u))
    uvec4 ballot = subgroupBallot(third), everyone = subgroupBallot(true);
    CHECK(ballot == uvec4(thirds, 0, 0, 0) && everyone.x == active_lanes)
    CHECK(subgroupBallot(GROUP == 1u).x == active_lanes * GROUP)
    CHECK(subgroupInverseBallot(ballot) == third)
    CHECK(subgroupBallotBitExtract(everyone, 31u - LANE) == is_active(31u - LANE))
    CHECK(subgroupBallotBitCount(ballot) == bitCount(thirds))
    CHECK(subgroupBallotExclusiveBitCount(ballot) == bitCount(thirds & below))
    CHECK(subgroupBallotInclusiveBitCount(ballot) == bitCount(thirds & (below | own)))
    CHECK(subgroupBallotFindLSB(everyone) == findLSB(active_lanes))
    CHECK(subgroupBallotFindMSB(everyone) == findMSB(active_lanes))
}

#include "masks.glsl"
