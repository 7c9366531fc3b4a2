#version 450
#extension GL_EXT_shader_8bit_storage : require
// Adds one run of bytes to another, and touches no other byte of its buffer.
layout(local_size_x = 64) in;
layout(binding = 0) buffer All { uint8_t bytes[]; };
layout(push_constant) uniform Push { uint from, to, count; };

void main() {
    uint index = gl_GlobalInvocationID.x;
    if (index < count) bytes[to + index] = uint8_t(uint(bytes[to + index]) + uint(bytes[from + index]));
}
