// The loop ends through a variable that a branch sets, and its atomics look like a counter's.
// groups: 40 1 1
// expect 0: 0 40
#version 450
layout(local_size_x = 2) in;
layout(binding = 0) coherent buffer State { int holders, count; };

void main() {
    if (gl_LocalInvocationIndex != 0u) return;
    bool has_it = false;
    while (!has_it) {
        if (atomicAdd(holders, 1) == 0) has_it = true;
        else atomicAdd(holders, -1);
    }
    count++;
    memoryBarrierBuffer();
    atomicAdd(holders, -1);
}
