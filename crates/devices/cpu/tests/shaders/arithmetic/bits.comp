// Bit counts and fields, carries and wide products.
// groups: 16 1 1
// buffer 1: edges
// buffer 0: @55296
// crc32 0: 0xd2117640
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
#define T uint

void operate(uint a, uint b) {
    int offset = int(b % 32u), count = min(int(b / 3u % 33u), 32 - offset), signed_high, signed_low;
    uint high, low;
    put(bitCount(a)); put(findLSB(a)); put(findMSB(a)); put(findMSB(int(a))); put(bitfieldReverse(a));
    put(bitfieldExtract(a, offset, count)); put(bitfieldExtract(int(a), offset, count));
    put(bitfieldInsert(a, ~b, offset, count)); put(bitfieldExtract(a, 0, 32)); put(bitfieldInsert(a, b, 0, 32));
    put(uaddCarry(a, b, high)); put(high); put(usubBorrow(a, b, high)); put(high);
    umulExtended(a, b, high, low); put(high); put(low);
    imulExtended(int(a), int(b), signed_high, signed_low); put(signed_high); put(signed_low);
}

#include "operands.glsl"
