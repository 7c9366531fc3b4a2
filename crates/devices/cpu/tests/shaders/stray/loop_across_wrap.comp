// In a buffer of nearly 4 GiB, a counted loop has one index that has wrapped around and one that has not.
// push: 3 3000000
// buffer 0: u8 @4294000000
// expect 0: u8 @2999999 0 2 2 2 0 @4293967295 0 1 1 1 0
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
layout(local_size_x = 1) in;
layout(push_constant) uniform Push { uint n, first; };
layout(binding = 0) buffer Bytes { uint8_t bytes[]; };

void main() {
    for (uint i = 0; i < n; i++) {
        uint j = i + first;
        bytes[j - 4000000u] = uint8_t(1);
        bytes[j] = uint8_t(2);
    }
}
