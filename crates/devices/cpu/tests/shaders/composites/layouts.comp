// One struct under the std140, std430 and scalar rules, read, written and copied from each to the next.
// buffer 1: f32 0..240
// buffer 2: f32 1000..1160
// buffer 3: f32 2000..2120
// crc32 2: 0xccfee15f
// crc32 3: 0x84dc34d3
// buffer 0: @240
// crc32 0: 0x90abbff4
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
#include "../common.glsl"
struct Item { float a; vec3 b; float c[2]; mat2x3 d; vec2 e; };
layout(binding = 1, std140) uniform Loose { float first; Item loose[5]; };
layout(binding = 2, std430) buffer Usual { vec2 second; layout(row_major) Item usual[]; };
layout(binding = 3, scalar) buffer Tight { float third; Item tight[]; };

void main() {
    put(loose[LOCAL].c[LOCAL & 1u] + first); put(loose[4].d[LOCAL & 1u]);
    put(usual[LOCAL].d[1]); put(usual[LOCAL].d[LOCAL & 1u][LOCAL % 3u]); put(usual.length());
    put(tight[LOCAL].b); put(tight[LOCAL].e); put(tight.length());
    tight[LOCAL] = usual[LOCAL];
    usual[LOCAL] = loose[3u - LOCAL];
    usual[LOCAL].b.zx = second + third;
}
