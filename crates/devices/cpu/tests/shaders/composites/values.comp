// Structs, arrays and vectors as values: built, copied, compared, chosen, and indexed by variables.
// groups: 2 1 1
// buffer 0: @1456
// crc32 0: 0x527882ca
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 13) in;
#include "../common.glsl"
struct Inner { uvec2 pair; bool flag; float weights[2]; };
struct Outer { uint tag; Inner items[3]; };

Inner make(uint x) { return Inner(uvec2(x, x * 2u), x % 3u == 0u, float[](float(x), 0.5)); }

void main() {
    Outer a = Outer(ID, Inner[](make(ID), make(GROUP), make(7u))), b = a;
    b.items[ID % 3u].pair[LOCAL & 1u] += LOCAL / 4u;
    b.items[GROUP].weights[ID / 2u % 2u] *= 3.0;
    Inner chosen = LOCAL > 5u ? b.items[(ID + 1u) % 3u] : make(40u);
    a.items[2u - GROUP] = chosen;
    put(a == b); put(a.items[0] == b.items[0]); put(chosen.flag); put(chosen.weights[GROUP]);
    for (uint k = 0u; k < 3u; k++) {
        put(a.items[k].pair.x * 1000u + b.items[k].pair.y);
        put(a.items[k].weights[1] + b.items[k].weights[0]);
    }
    uvec4 v = uvec4(1, 2, 3, 4);
    v.wy = v.xz + ID;
    v[LOCAL % 4u] = v.zyxw[GROUP];
    put(v);
}
