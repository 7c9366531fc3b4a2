// Parameters in, out and both, globals, early returns, and calls in conditions.
// groups: 2 1 1
// buffer 0: @720
// crc32 0: 0xfc262e55
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 18) in;
#include "../common.glsl"
struct Pair { uint low, high; };
uint calls = 0u;

void order(inout uint a, inout uint b) { calls++; if (a <= b) return; uint held = a; a = b; b = held; }
bool halve(inout uint x, out uint bit) { bit = x & 1u; x >>= 1; return x != 0u; }
Pair sorted(uint a, uint b) { order(a, b); return Pair(a, b); }
uint gcd(Pair p) { while (true) { if (p.low == 0u) return p.high; p = sorted(p.low, p.high % p.low); } }
uint sum(uint list[3]) { list[0] += list[1]; return list[0] + list[2]; }

void main() {
    uint list[3] = uint[](ID * 7u % 11u, 5u, LOCAL), x = ID, bit;
    order(list[LOCAL % 2u], list[2]);
    put(sum(list)); put(list[0]); put(gcd(sorted(ID * 6u, 84u)));
    while (halve(x, bit)) step_to(bit);
    put(trail); put(calls);
}
