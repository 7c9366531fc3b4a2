// No loop, but more workgroups than could ever finish.
// groups: 65535 65535 65535
// buffer 0: 0 0
// ends: never
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 1) in;
#include "../common.glsl"

void main() {
    atomicAdd(results[gl_WorkGroupID.x & 1u], 1u);
}
