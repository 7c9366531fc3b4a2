// Packing, unpacking and bitcasts between vectors of different widths.
// groups: 2 1 1
// buffer 1: edges random*16
// buffer 2: f32 random*128
// buffer 0: @3584
// crc32 0: 0xa9e5541f
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 16) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Words { uint words[]; };
layout(binding = 2) readonly buffer Vectors { vec4 vectors[]; };

void main() {
    uint word = words[ID], other = words[31u - ID];
    vec4 v = vectors[ID] * 0.25 + 0.01;
    put(packUnorm4x8(v)); put(packSnorm4x8(v)); put(packUnorm2x16(v.xy)); put(packSnorm2x16(v.zw));
    put(packHalf2x16(vectors[ID].xy)); put(unpackHalf2x16(word & 0xbfffbfffu | 0x04000400u));
    put(round(unpackUnorm4x8(word) * 255.0)); put(round(unpackSnorm4x8(word) * 127.0));
    put(round(unpackUnorm2x16(word) * 65535.0)); put(round(unpackSnorm2x16(word) * 32767.0));
    put(pack32(unpack8(word).wzxy)); put(pack32(unpack16(word).yx)); put(uint(pack16(unpack8(word).yz)));
    uint64_t wide = pack64(uvec2(word, other));
    put(wide); put(pack64(unpack16(wide).wxzy)); put(unpack32(wide * 3ul).y);
    put(unpackDouble2x32(packDouble2x32(uvec2(word, other & 0xbfffffffu | 0x00100000u)) * 2.0lf).y);
}
