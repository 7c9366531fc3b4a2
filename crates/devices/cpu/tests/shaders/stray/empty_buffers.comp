// Buffers of no bytes, and one that ends before its array starts.
// groups: 2 1 1
// buffer 0: 9*560
// buffer 1:
// buffer 2: 5
// expect 0: 0*560
// expect 2: 5
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) buffer Empty { uint64_t first; uint empty[]; };
layout(binding = 2) buffer Short { uint head[4]; uint tail[]; };

void main() {
    empty[ID] = tail[ID] = head[3] = 1u;
    first = 1ul;
    memoryBarrierBuffer();
    put(empty[ID]); put(uint(first)); put(tail[ID * ID]); put(head[LOCAL + 1u]); put(atomicAdd(empty[0], 1u));
    put(empty.length()); put(tail.length());
}
