// An index made of an id and a uniform load is computed again after the barrier, so the load must still be at hand.
// buffer 0: 0*128
// buffer 1: 3 1..129
// expect 0: 3..131
#version 450
layout(local_size_x = 128) in;
layout(binding = 0) writeonly buffer Out { uint words[]; };
layout(binding = 1) readonly buffer In { uint first, rest[]; };
shared uint copy[128];

void main() {
    uint lane = gl_LocalInvocationIndex, value = first + lane;
    copy[lane] = rest[lane];
    barrier();
    words[lane] = value + copy[lane] - lane - 1u;
}
