// Lanes of a subgroup exchange through workgroup memory with only a subgroup barrier, and then subgroups do.
// groups: 2 1 1
// expect: 4560*96 13776*96
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 96) in;
#include "../common.glsl"
#include "lanes.glsl"
shared uint tile[96];

void main() {
    tile[LOCAL] = ID;
    for (uint span = 16u; span > 0u; span >>= 1) {
        subgroupBarrier();
        if (LANE < span) tile[LOCAL] += tile[LOCAL + span];
    }
    barrier();
    put(subgroupAdd(LANE < gl_NumSubgroups ? tile[LANE * 32u] : 0u));
}
