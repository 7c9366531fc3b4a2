// Many workgroups, on several threads, count, take tickets and retry on a few words.
// groups: 100 3 1
// buffer 1: @48000
// expect 0: 12000 71994000 36000 3000*4
// expect 1: 1*12000
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) buffer Tickets { uint taken[]; };

void main() {
    uint ticket = atomicAdd(results[0], 1u);
    taken[ticket] += 1u;
    atomicAdd(results[1], ID);
    uint seen = 0u, guess;
    do { guess = seen; seen = atomicCompSwap(results[2], guess, guess + 3u); } while (seen != guess);
    atomicAdd(results[3u + ID * 7u % 4u], 1u);
}
