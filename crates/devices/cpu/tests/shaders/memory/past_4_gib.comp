// A buffer of 5 GiB, around 2^31, 2^32 and its end, with uniform, consecutive and scattered indices.
// push: 0x1ffffffe 0x3ffffffe 0x4ffffffe
// buffer 1: @0x7ffffff8 1 2 3 4 @0xfffffff8 5 6 7 8 @0x13ffffff8 9 10
// alias 2: 1
// expect 0: 1 2 3 4 4 3 2 1 3*4 4*4  5 6 7 8 8 7 6 5 7*4 8*4  9 10 0 0 0 0 10 9 0*8  0x50000000*4
// expect 1: 0*4 @0x3ffffff8 0 0 @0x7ffffff8 101 102 103 108 @0xfffffff8 105 106 107 112 @0x13ffffff8 109 110
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
#include "../common.glsl"
layout(push_constant) uniform Push { uint starts[3]; };
layout(binding = 1) buffer Words { uint words[]; };
layout(binding = 2) buffer Pairs { uvec2 pairs[]; };

void main() {
    for (uint k = 0u; k < 3u; k++) {
        uint start = starts[k];
        put(words[start + LOCAL]); put(words[start + (LOCAL ^ 3u)]);
        put(words[start + 2u]); put(pairs[start / 2u + 1u].y);
        memoryBarrierBuffer();
        barrier();
        words[start + LOCAL] += 100u;
        memoryBarrierBuffer();
        barrier();
        atomicAdd(words[start + 3u], 1u);
    }
    put(words.length());
}
