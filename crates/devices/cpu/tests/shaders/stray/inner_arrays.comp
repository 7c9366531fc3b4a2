// An index past the end of a row, or of an array in a struct, does not reach the next one.
// groups: 2 1 1
// buffer 1: 1..121
// crc32 1: 0x64ee5e6c
// buffer 0: @384
// crc32 0: 0x538158a7
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 12) in;
#include "../common.glsl"
struct Record { uint list[3]; uint tag; };
layout(binding = 1) buffer Records { Record records[]; };
shared uint rows[12][5];

void main() {
    for (uint k = 0u; k < 5u; k++) rows[LOCAL][k] = LOCAL * 10u + k + 1u;
    barrier();
    put(READ(rows[3], LOCAL - 2u)); put(READ(rows[LOCAL], GROUP + 4u)); put(READ(rows[LOCAL], LOCAL));
    put(READ(records[ID].list, LOCAL % 6u - 1u));
    IF_INSIDE(records[ID].list, LOCAL - 4u) records[ID].list[LOCAL - 4u] = 0u;
}
