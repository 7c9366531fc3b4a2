#version 450
// Inverts the colours of an RGBA frame. filter.sh runs it.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Target { uint target[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < source.length())
        target[i] = source[i] ^ 0x00ffffffu;
}
