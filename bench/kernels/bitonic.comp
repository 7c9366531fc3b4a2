#version 450
// Sorts each run of SIZE keys with a bitonic network in shared memory.
#define SIZE 256
layout(local_size_x = SIZE) in;
layout(std430, binding = 0) readonly buffer Keys { uint keys[]; };
layout(std430, binding = 1) writeonly buffer Sorted { uint sorted[]; };

shared uint run[SIZE];

void main() {
    uint lane = gl_LocalInvocationID.x;
    run[lane] = keys[gl_GlobalInvocationID.x];
    barrier();
    for (uint k = 2; k <= SIZE; k <<= 1) {
        for (uint j = k >> 1; j > 0; j >>= 1) {
            uint other = lane ^ j;
            if (other > lane) {
                uint a = run[lane], b = run[other];
                if (((lane & k) == 0) == (a > b)) {
                    run[lane] = b;
                    run[other] = a;
                }
            }
            barrier();
        }
    }
    sorted[gl_GlobalInvocationID.x] = run[lane];
}
