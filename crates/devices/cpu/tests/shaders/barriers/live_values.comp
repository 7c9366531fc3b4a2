// Values of every type, and private arrays, live across barriers in functions, ifs and switches.
// groups: 4 1 1
// buffer 0: @8960
// crc32 0: 0x0b8f8006
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 70) in;
#include "../common.glsl"
shared uint ring[70];

uint pass(uint x, uint hop) {
    barrier();
    ring[LOCAL] = x;
    barrier();
    return ring[(LOCAL + hop) % SIZE];
}

void main() {
    uint before = pass(ID * ID, 1u), same = ring[3], mine[3] = uint[](ID, 2u, before);
    bool flag = before % 3u == 0u;
    int8_t small = int8_t(before);
    float16_t narrow = float16_t(before % 100u);
    double wide = double(before) * 0.5lf;
    mine[LOCAL % 3u] += 5u;
    if (GROUP >= 2u) small += int8_t(pass(same + LOCAL, 33u)); else flag = flag != (pass(before, 69u) > 900u);
    switch (GROUP) {
    case 0u: wide += pass(mine[1], 2u);
    case 1u: mine[GROUP] = pass(uint(small), 40u); break;
    default: narrow += 1.0hf;
    }
    put(pass(uint(flag), 5u)); put(before); put(same); put(flag); put(int(small)); put(float(narrow)); put(float(wide));
    put(mine[ID % 3u]);
}
