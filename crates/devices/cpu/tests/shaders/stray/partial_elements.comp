// A vector that the end of its buffer cuts keeps the components that are inside.
// buffer 1: 1..11 u16 11
// buffer 2: 0*7 u8 0*3
// expect 0: 1 5 9 0  2 6 10 0  3 7 0 0  4 8 0 0  2*4
// expect 2: 1 2 3 5 6 7 9 u8 0*3
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uvec4 inputs[]; };
layout(binding = 2, scalar) writeonly buffer Output { uvec3 outputs[]; };

void main() {
    uvec4 v = inputs[LOCAL];
    put(v); put(inputs.length());
    outputs[LOCAL] = v.xyz;
}
