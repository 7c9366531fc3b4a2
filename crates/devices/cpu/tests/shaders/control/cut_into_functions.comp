// Cut into functions, this has a value whose operands are at hand only inside a run of checked accesses.
// groups: 23 1 2
// push: 0 1 5 52 46 536870874 268435446 random
// buffer 0: u8 random*5726
// buffer 1: 0*46
// buffer 2: u64 random*11 u8 random*4
// buffer 3: u64 random*11 u8 random*4
// buffer 4: u64 random*92 u8 random*0
// buffer 5: u64 random*7 u8 random*1
// buffer 6: u64 random*0 u8 random*7
// buffer 7: u64 random*1 u8 random*7
// buffer 8: u64 random*23 u8 random*2
#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_atomic_int64 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
#define G gl_GlobalInvocationID
#define L gl_LocalInvocationID
#define W gl_WorkGroupID
#define N gl_NumWorkGroups
#define S gl_WorkGroupSize
#define LI gl_LocalInvocationIndex
#define BY_GROUP (((W.z * N.y + W.y) * N.x + W.x) * (S.x * S.y * S.z) + LI)
#define BY_ROW ((G.z * N.y * S.y + G.y) * N.x * S.x + G.x)
#define BY_COLUMN ((G.x * N.y * S.y + G.y) * N.z * S.z + G.z)
layout(push_constant) uniform Push { uint p[8]; };
layout(binding = 0) readonly buffer In8 { uint8_t in_8[]; };
layout(binding = 0) readonly buffer In16 { uint16_t in_16[]; };
layout(binding = 0) readonly buffer In32 { uint in_32[]; };
layout(binding = 0) readonly buffer In64 { uint64_t in_64[]; };
layout(binding = 0) readonly buffer InVectors { uvec4 in_vectors[]; };
layout(binding = 0) readonly buffer InRecords { uint in_head[5]; uint in_records[][3]; };
layout(binding = 1) writeonly buffer Results { uint results[]; };
layout(local_size_x = 1, local_size_y = 1, local_size_z = 1) in;
const uint table[] = uint[](524288u, 3905790651u, 16384u, 17u, 4294967289u, 4294967281u, 8u, 2147483649u, 2117936193u, 131072u, 1u);
layout(binding = 2) buffer B2 { int16_t own0[]; };
layout(binding = 3) buffer B3 { uint16_t own1[]; };
struct Record { uint x, y, z, w; };
layout(binding = 0) readonly buffer InStructs { Record in_structs[]; };
layout(binding = 4) buffer B4 { Record spread[]; };
#define SPOT ((BY_ROW * 7919u + 64u) % p[4])
layout(binding = 5) buffer B5 { int marks0[]; };
layout(binding = 6) buffer B6 { int16_t marks1[]; };
layout(binding = 7) buffer B7 { int64_t totals0[]; };
layout(binding = 8) buffer B8 { uint totals1[]; };
uint f0(uint a, inout uint h) {
    uint u0 = p[3], u1 = W.x, v0 = G.z, v1 = LI, v2 = LI;
    uint64_t w0 = uint64_t(v0); uint w1 = uint(p[7]); float f = 1.0; bool b = false;
    uint mine[2] = uint[](0u, 1u);
    return h ^ v0;
}
void main() {
    uint h = 1u;
    uint u0 = p[1], u1 = W.x, v0 = LI, v1 = G.z, v2 = G.x;
    uint64_t w0 = uint64_t(v0); uint w1 = uint(p[7]); float f = 1.0; bool b = false;
    uint mine[2] = uint[](0u, 1u);
    switch ((in_32[W.z] / max(v2, uint(1))) % 6u) {
        case 1u: {
            h = h * 31u + uint(uint((uint(int(((p[5] + 60u) + p[2])) % 65) & 1u)) / u1);
            if ((((((57u - G.x) + 268435445u) * 4u) - 134217722u) % 3u != 0u)) {
                { uint at = ((v1 - 12u) + 463u) * 16u;
                    h = h * 31u + uint(in_32[at + 0u]);
                    h = h * 31u + uint(in_32[at + 1u]);
                    h = h * 31u + uint(in_32[at + 2u]);
                }
                { uint row = uint(((uint(int(L.x) % 1) * 2u) + p[3])), n = uint(((-(in_32[((p[3] < p[2] ? p[3] : W.x) ^ W.x)])) ^ (uint(in_16[uint(clamp(int(uint(min(int(p[5]), 2862))), 0, 2863))]) / max(2147483648u, uint(1)))) % 6u);
                    for (uint k = uint(0); k < n; k++) {
                    }
                }
            }
        } break;
    }
    results[BY_ROW] = h; return;
}
