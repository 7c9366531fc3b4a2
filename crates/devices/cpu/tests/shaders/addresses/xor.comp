// An index that swaps neighbouring lanes, through a pointer.
// push: &1
// buffer 1: 0..70
// expect 0: 7 6 9 8 3 2 5 4 15 14 17 16 11 10 13 12 23 22 25 24 19 18 21 20 31 30 33 32 27 26 29 28
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 32) in;
layout(buffer_reference) readonly buffer Words { uint at[]; };
layout(push_constant) uniform Push { Words words; };
layout(binding = 0) buffer Results { uint results[]; };

void main() {
    uint first = words.at[gl_LocalInvocationID.x];
    results[first] = words.at[(gl_LocalInvocationID.x ^ 5u) + 2u];
}
