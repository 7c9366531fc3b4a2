// Stores to neighbouring fields are put off, and loads are brought forward, to join them. They must not cross.
// portable: yes
// buffer 0: 1*64
// buffer 1: 1*64
// expect 0: 9 13 1 1 _*56 9 13 1 1
// expect 1: 9 13 1 1 _*56 9 13 1 1
#version 450
layout(local_size_x = 16) in;
layout(binding = 0) buffer Scattered { uvec4 scattered[]; };
layout(binding = 1) buffer InOrder { uvec4 in_order[]; };

#define UPDATE(record) { \
    uint sum = record.x + record.y; \
    for (uint turn = 0u; turn < 4u; turn++) { record.x += sum; record.y += sum + 1u; } }

void main() {
    uint i = gl_LocalInvocationIndex;
    UPDATE(scattered[(i * 7u + 3u) % 16u])
    UPDATE(in_order[i])
}
