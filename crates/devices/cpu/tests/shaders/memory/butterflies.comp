// Indices that are XORed with a uniform value: within a row, across rows, from an unaligned start, and past the end.
// groups: 2 1 1
// push: 70
// buffer 0: @512
// buffer 1: 1..133
// buffer 2: f32 0..256
// buffer 3: u64 0..128
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
layout(local_size_x = 64) in;
layout(push_constant) uniform Push { uint turns; };
layout(binding = 0) buffer Sums { uint sums[]; };
layout(binding = 1) readonly buffer Words { uint words[]; };
layout(binding = 2) buffer Pairs { vec2 pairs[]; };
layout(binding = 3) readonly buffer Longs { uint64_t longs[]; };
shared uint tile[64];

void main() {
    uint l = gl_LocalInvocationID.x, g = gl_GlobalInvocationID.x, sum = 0;
    tile[l] = g;
    for (uint j = 0; j < turns; j++) {
        sum = sum * 3u + words[g ^ j] + 5u * words[(g + 3u) ^ j] + 7u * words[(g ^ j) + 5u] + 11u * words[127u - (j ^ g)];
        sum += words[(g ^ j) ^ 5u] + 13u * words[(g ^ j) + (g ^ 1u)] + words[min(g ^ j, 100u)] + words[(g ^ j) % turns];
        sum += uint(longs[g ^ j]) + uint(pairs[g ^ (j & 63u)].y) + words[(g ^ j) / turns];
        memoryBarrierBuffer();
        barrier();
        if (sum % 3u != 0) tile[l ^ j] += sum;
        if (j % 2u == 0 || sum % 5u != 0) pairs[g ^ (j & 63u)] = vec2(l, sum & 255u);
        memoryBarrierBuffer();
        barrier();
        sum += tile[l ^ 9u];
    }
    if (sum % 7u != 0) sums[g ^ (turns & 15u)] = sum;
}
