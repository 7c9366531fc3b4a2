// A loop with barriers whose end, and whose continue, depend on workgroup memory.
// groups: 3 1 1
// buffer 1: random*150
// buffer 0: @1200
// crc32 0: 0x8d755e3d
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 50) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint inputs[]; };
shared uint list[50];
shared bool moved;

void main() {
    list[LOCAL] = inputs[ID];
    uint turns = 0u, calm = 0u;
    while (true) {
        barrier();
        if (LOCAL == 0u) moved = false;
        barrier();
        if (LOCAL % 2u == turns % 2u && LOCAL < 49u && list[LOCAL] > list[LOCAL + 1u]) {
            uint held = list[LOCAL];
            list[LOCAL] = list[LOCAL + 1u];
            list[LOCAL + 1u] = held;
            moved = true;
        }
        turns++;
        barrier();
        if (moved) { calm = 0u; continue; }
        if (++calm == 2u) break;
    }
    put(list[LOCAL]); put(turns);
}
