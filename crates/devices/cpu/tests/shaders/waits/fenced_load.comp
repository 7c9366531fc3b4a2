// The flag is read by a plain load, and only the fence keeps that in the loop.
// groups: 12 1 1
// expect 0: 1..13
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Words { uint words[]; };

void main() {
    uint me = gl_WorkGroupID.x;
    while (me > 0u && words[me - 1u] == 0u) memoryBarrierBuffer();
    words[me] = me > 0u ? words[me - 1u] + 1u : 1u;
}
