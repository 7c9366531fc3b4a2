// Bindings in several sets, with gaps, and one that the shader declares but never uses.
// buffer 0.5: 1 2
// buffer 2.1: 10 20
// expect 3.0: 11 22
#version 450
layout(local_size_x = 2) in;
layout(set = 3, binding = 0) writeonly buffer Sum { uint sum[]; };
layout(set = 2, binding = 1) uniform Tens { uvec2 tens; };
layout(set = 1, binding = 0) buffer Unused { uint unused[]; };
layout(set = 0, binding = 5) readonly buffer Ones { uint ones[]; };

void main() {
    uint id = gl_LocalInvocationIndex;
    sum[id] = ones[id] + tens[id];
}
