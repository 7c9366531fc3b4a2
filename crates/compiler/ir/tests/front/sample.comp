#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_EXT_shader_explicit_arithmetic_types : require

layout(local_size_x_id = 0, local_size_y = 2) in;
layout(constant_id = 1) const int COUNT = 5;
struct Item { vec3 place; bool seen; uint64_t tags[2]; };
layout(binding = 0, row_major) buffer Data { mat3 turn; uint total; Item items[]; };
layout(push_constant) uniform Push { float scale; uint n; };
shared float tile[40], sized[COUNT * 8];
const uint TABLE[3] = uint[](3, 1, 4);
float kept[40];

float search(uint from, inout uint steps) {
    for (uint i = from; i < n; i++) {
        switch (TABLE[i % 3]) {
        case 1: continue;
        case 3: steps++;
        default: if (items[i].seen) return length(inverse(turn) * items[i].place);
        }
        if (steps > 9) break;
    }
    return unpackHalf2x16(steps)[from];
}

void main() {
    uint id = gl_GlobalInvocationID.x, steps = 0;
    int exponent;
    kept[id] = frexp(search(id, steps), exponent);
    tile = kept;
    barrier();
    if (id >= items.length()) return;
    do {
        Item item = items[id];
        item.tags[steps] = packUint2x32(subgroupBallot(item.seen).xy);
        item.place = smoothstep(0, scale, item.place.zyx) * subgroupAdd(tile[steps] + sized[id]);
        items[id] = item;
    } while (atomicAdd(total, bitfieldExtract(steps, 1, exponent)) < 7);
}
