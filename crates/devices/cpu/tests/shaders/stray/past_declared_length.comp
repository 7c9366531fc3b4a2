// The first index into a buffer may pass its array's declared length, as far as the end of the buffer.
// buffer 1: 1..6
// expect: 2 3 4 5 0 0
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 6) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Words { uint before, words[1]; };

void main() { put(words[LOCAL]); }
