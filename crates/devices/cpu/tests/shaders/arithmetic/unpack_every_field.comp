// Unpacking gives exactly the field over its greatest value. The result counts the fields for which it does not.
// groups: 1024 1 1
// push: f32 255 127 65535 32767
// expect 0: 0
#version 450
layout(local_size_x = 64) in;
layout(push_constant) uniform Push { vec4 one; };
layout(binding = 0) buffer Wrong { uint wrong; };

void main() {
    int i = int(gl_GlobalInvocationID.x);
    vec4 fields = vec4(i & 255, bitfieldExtract(i, 0, 8), i, bitfieldExtract(i, 0, 16));
    vec4 unpacked = vec4(unpackUnorm4x8(i).x, unpackSnorm4x8(i).x, unpackUnorm2x16(i).x, unpackSnorm2x16(i).x);
    if (unpacked != max(fields / one, -1.0)) atomicAdd(wrong, 1u);
}
