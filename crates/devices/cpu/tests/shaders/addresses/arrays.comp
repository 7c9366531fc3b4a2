// Lanes side by side, backwards, apart and all at one place, through pointers in the push constants.
// groups: 3 1 1
// push: &0 &1 &2 &3 u32 100
// buffer 0: 0..100
// buffer 1: 0*100
// expect 1: 7..107
// buffer 2: 0*100
// expect 2: 99 98 97 96 _*92 3 2 1 0
// buffer 3: 9*300
// expect 3: 0 9 0 1 9 3 2 9 6 3 9 9
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 40) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(push_constant) uniform Push { Words from, shifted, reversed, spread; uint count; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;
    shifted.at[i] = from.at[i] + from.at[7];
    reversed.at[i] = from.at[count - 1u - i];
    spread.at[3u * i] = i;
    spread.at[3u * i + 2u] = from.at[3u * i % count];
}
