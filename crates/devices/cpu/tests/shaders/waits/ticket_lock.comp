// Each workgroup takes a ticket lock three times, and reads whose turn it is by a volatile load.
// The module is not optimised, since spirv-opt deletes a loop that only loads.
// optimise: no
// groups: 5 4 3
// expect 0: 180 180 5310
#version 450
layout(local_size_y = 3) in;
layout(binding = 0) volatile buffer State { uint next, serving, sum; };

void main() {
    uvec3 id = gl_WorkGroupID;
    for (uint round = 0u; round < 3u && gl_LocalInvocationIndex == 1u; round++) {
        uint ticket = atomicAdd(next, 1u);
        while (serving != ticket) {}
        sum += id.x + 5u * id.y + 20u * id.z;
        memoryBarrierBuffer();
        serving = ticket + 1u;
    }
}
