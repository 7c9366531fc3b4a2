#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_EXT_shader_subgroup_extended_types_int8 : require
#extension GL_EXT_shader_subgroup_extended_types_int16 : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#define LANE (LOCAL % 32u)

uint present, active_lanes;
bool is_active(uint lane) { return lane < 32u && (active_lanes >> lane & 1u) != 0u; }

// What a lane of this subgroup holds.
uint number(uint lane) { return (ID - LANE + lane + 1u) * 2654435761u; }

#define ADD(a, b) (a + b)
#define MUL(a, b) (a * b)
#define AND(a, b) (a & b)
#define OR(a, b) (a | b)
#define XOR(a, b) (a ^ b)

// Checks the reduction, both scans and a clustered reduction of VALUE(lane).
#define COMBINE(T, Name, OP, identity, VALUE, CLUSTER) { \
    T whole = T(identity), before = whole, near = whole, own = T(VALUE(LANE)); \
    for (uint lane = 0u; lane < 32u; lane++) { \
        if (!is_active(lane)) continue; \
        T x = T(VALUE(lane)); \
        whole = OP(whole, x); \
        if (lane < LANE) before = OP(before, x); \
        if (lane / CLUSTER == LANE / CLUSTER) near = OP(near, x); \
    } \
    CHECK(subgroup##Name(own) == whole) CHECK(subgroupClustered##Name(own, CLUSTER) == near) \
    CHECK(subgroupExclusive##Name(own) == before) CHECK(subgroupInclusive##Name(own) == OP(before, own)) \
}
