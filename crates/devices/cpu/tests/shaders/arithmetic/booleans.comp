// Logic on scalars and vectors, and the side effects that && and || skip.
// groups: 4 1 1
// buffer 0: @7168
// crc32 0: 0x3e482efc
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"

bool noted(bool x, uint mark) { step_to(mark); return x; }

void main() {
    bvec4 v = notEqual(uvec4(LOCAL) & uvec4(1, 2, 4, 8), uvec4(0));
    bvec2 u = bvec2(GROUP & 1u, GROUP & 2u);
    put(v.x && u.x); put(v.y || u.y); put(v.z ^^ u.x); put(v.x == v.w); put(u.x != u.y); put(!u.x ? v.x : u.y);
    put(any(v)); put(all(v)); put(uvec4(not(v))); put(uvec4(equal(v, u.xyxy)));
    put(mix(uvec4(1, 2, 3, 4), uvec4(LOCAL), v)); put(vec4(v)); put(v[GROUP]); put(v[LOCAL % 4u]);
    put(noted(v.x, 1u) && noted(u.x, 2u) || noted(v.y, 3u) && noted(v.z, 4u));
    put(trail);
}
