// Workgroups that share a gang are still subgroups of their own.
// groups: 11 1 1
// expect: 6*33 7*33 1*33
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 3) in;
#include "../common.glsl"
#include "lanes.glsl"

void main() {
    put(subgroupAdd(LOCAL + 1u)); put(subgroupBallot(true).x); put(subgroupAllEqual(GROUP));
}
