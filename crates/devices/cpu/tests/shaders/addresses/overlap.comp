// A pointer and a binding reach the same words, so no load of one may pass a store to the other.
// push: &0
// buffer 0: 0..64
// expect 0: 21..85
// expect 1: 1..65
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 64) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Push { Words words; };
layout(binding = 0) buffer Bound { uint bound[]; };
layout(binding = 1) buffer Seen { uint seen[]; };

void main() {
    uint i = gl_LocalInvocationIndex;
    words.at[i] = bound[i] + 1u;
    seen[i] = bound[i];
    for (uint turn = 0u; turn < 10u * gl_NumWorkGroups.x; turn++) {
        bound[i] = words.at[i] + 1u;
        words.at[i] = bound[i] + 1u;
    }
}
