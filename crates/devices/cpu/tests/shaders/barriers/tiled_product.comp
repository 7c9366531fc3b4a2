// A matrix product in tiles, of a size that the tiles do not divide.
// groups: 3 3 1
// push: 21
// buffer 1: f32 random*882
// buffer 0: @2304
// crc32 0: 0x401bb983
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 8, local_size_y = 8) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint n; };
layout(binding = 1) readonly buffer Input { float inputs[]; };
shared float left[8][8], right[8][9];

void main() {
    uvec2 l = gl_LocalInvocationID.xy, g = gl_GlobalInvocationID.xy;
    float sum = 0.0;
    for (uint t = 0u; t < n; t += 8u) {
        left[l.y][l.x] = g.y < n && t + l.x < n ? inputs[g.y * n + t + l.x] : 0.0;
        right[l.x][l.y] = g.x < n && t + l.y < n ? inputs[n * n + (t + l.y) * n + g.x] : 0.0;
        barrier();
        for (uint k = 0u; k < 8u; k++) sum += left[l.y][k] * right[l.x][k];
        barrier();
    }
    put(sum);
}
