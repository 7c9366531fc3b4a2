// Each invocation has its own arrays, at uniform and varying indices, in every width.
// groups: 2 1 1
// buffer 1: random*400
// buffer 0: @5920
// crc32 0: 0x9522ec50
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 37) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
uint global_counts[4] = uint[](1u, 2u, 3u, 4u);

void sort(inout uint list[9]) {
    for (int i = 1; i < 9; i++) {
        uint held = list[i];
        int j = i - 1;
        for (; j >= 0 && list[j] > held; j--)
            list[j + 1] = list[j];
        list[j + 1] = held;
    }
}

void main() {
    uint list[9], large[600];
    uint8_t bytes[3][5];
    dvec2 pairs[3];
    for (uint k = 0u; k < 9u; k++)
        list[k] = inputs[ID * 3u + k];
    sort(list);
    for (uint k = 0u; k < 600u; k++)
        large[k] = k * ID;
    for (uint k = 0u; k < 15u; k++) {
        bytes[(k + ID) % 3u][k % 5u] = uint8_t(list[k % 9u]);
        pairs[k % 3u] = dvec2(k, ID);
        global_counts[list[k % 9u] % 4u] += large[list[k % 9u] % 600u];
    }
    pairs[LOCAL % 3u][GROUP] += 0.5lf;
    for (uint k = 0u; k < 4u; k++) {
        put(list[2u * k]); put(global_counts[k]); put(uint(bytes[k % 3u][(k + ID) % 5u])); put(vec2(pairs[k % 3u]));
    }
}
