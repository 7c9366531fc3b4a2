// Workgroups of one invocation take a lock. Merged into one gang, the holder would wait for the others to get it too.
// groups: 100 1 1
// expect 0: 0 100
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) coherent buffer State { uint lock, count; };

void main() {
    while (atomicCompSwap(lock, 0u, 1u) != 0u) {}
    memoryBarrierBuffer();
    count++;
    memoryBarrierBuffer();
    atomicExchange(lock, 0u);
}
