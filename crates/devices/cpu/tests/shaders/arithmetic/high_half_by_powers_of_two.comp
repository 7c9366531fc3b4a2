// LLVM makes a shift of the high half of a product with powers of two, which for 1 would be too long.
// buffer 0: 0xffffffff*16
// expect 1: 0 1 3 7 0 1 3 7 0 1 3 7 0 1 3 7
// expect 2: 0*16
#version 460
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer In { uint words[]; };
layout(binding = 1) buffer Mixed { uint mixed[]; };
layout(binding = 2) buffer Ones { uint ones[]; };

void main() {
    uint i = gl_LocalInvocationIndex, low;
    barrier();
    umulExtended(words[i], 1u << (i & 3u), mixed[i], low);
    umulExtended(words[i], max((words[0] * 32u) & 7u, 1u), ones[i], low);
}
