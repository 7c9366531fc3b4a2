// A prefix sum, with barriers in loops whose strides grow and shrink.
// groups: 2 1 1
// buffer 1: random*512
// buffer 0: @2048
// crc32 0: 0x65acacc5
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 128) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
shared uint tile[256];

void main() {
    tile[2u * LOCAL] = inputs[2u * ID];
    tile[2u * LOCAL + 1u] = inputs[2u * ID + 1u];
    uint stride = 1u;
    for (uint busy = 128u; busy > 0u; busy >>= 1, stride *= 2u) {
        barrier();
        if (LOCAL < busy) tile[stride * (2u * LOCAL + 2u) - 1u] += tile[stride * (2u * LOCAL + 1u) - 1u];
    }
    if (LOCAL == 0u) tile[255] = 0u;
    for (uint busy = 1u; busy < 256u; busy *= 2u) {
        stride >>= 1;
        barrier();
        if (LOCAL < busy) {
            uint left = stride * (2u * LOCAL + 1u) - 1u, held = tile[left];
            tile[left] = tile[left + stride];
            tile[left + stride] += held;
        }
    }
    barrier();
    put(tile[LOCAL]); put(tile[LOCAL + 128u]);
}
