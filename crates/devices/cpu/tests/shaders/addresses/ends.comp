// Rows of lanes that run off either end of a buffer, an index that wraps, and one that passes its own array.
// push: &0-12 &0 &4-476 &1
// buffer 0: 1..101
// buffer 1: 0*70
// expect 1: 0..70
// expect 2: 0*3 1..101 0*25
// expect 3: 0*5 1..101 0*23
// buffer 4: 1..101
// expect 5: 0*55 1..10 0*64
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 128) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Rows { uint at[][64]; };
layout(push_constant) uniform Push { Words early, exact; Rows rows; Words small; };
layout(binding = 2) buffer A { uint a[]; };
layout(binding = 3) buffer B { uint b[]; };
layout(binding = 5) buffer C { uint c[]; };

void main() {
    uint i = gl_LocalInvocationIndex;
    a[i] = early.at[i];
    b[i] = exact.at[i - 5u];
    c[i] = rows.at[gl_NumWorkGroups.x][i];
    small.at[i] = i;
}
