// Indices that are clamped, masked or tested: to just inside an array, and to one element outside it.
// groups: 3 1 1
// push: 50
// buffer 1: 1..51
// buffer 0: @21600
// crc32 0: 0xde1fa703
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 24) in;
#include "../common.glsl"
layout(push_constant) uniform Push { int len; };
layout(binding = 1) readonly buffer Words { uint words[]; };
shared uint tile[16];

void main() {
    if (LOCAL < 16u) tile[LOCAL] = LOCAL + 1u;
    barrier();
    int x = int(gl_GlobalInvocationID.x), l = int(LOCAL);
    for (int d = -2; d <= 2; d++) {
        put(READ(words, clamp(x + d, 0, len - 1))); put(READ(words, clamp(x + d, -1, len)));
        put(READ(tile, clamp(l + d, 0, 15))); put(READ(tile, clamp(l + d, 0, 16))); put(READ(tile, min(l + d, 15)));
        put(READ(tile, l + d & 15)); put(READ(tile, l + d & 16)); put(READ(tile, uint(l + d) % 17u));
        put(READ(tile, (l + d) / 2)); put(READ(tile, l + d >> 1)); put(READ(tile, max(l + d, 0)));
        put(l + d < 16 ? READ(tile, l + d) : 9u); put(uint(l + d) <= 16u ? READ(tile, l + d) : 9u);
        put(x + d < len ? READ(words, x + d) : 9u); put(READ(words, uint8_t(x + d + 230)));
    }
}
