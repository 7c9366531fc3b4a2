// A store to an 8- or 16-bit member leaves its neighbours alone.
// groups: 3 1 1
// buffer 1: u8 random*1400
// buffer 2: u8 random*231
// crc32 1: 0xaa3efcb2
// crc32 2: 0xdfa53bda
// buffer 0: @1596
// crc32 0: 0x52865af9
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 19) in;
#include "../common.glsl"
struct Item { uint8_t a; int8_t b; uint16_t c; u8vec3 d; float16_t e; i16vec2 f; int64_t g; };
layout(binding = 1, scalar) buffer Items { Item items[]; };
layout(binding = 2) buffer Bytes { uint8_t bytes[]; };

void main() {
    put(int(items[ID].b)); put(uvec3(items[ID].d)); put(int(items[ID].f.y)); put(uint64_t(items[ID].g));
    items[ID].a += uint8_t(200);
    items[ID].d[ID % 3u] = uint8_t(ID);
    items[ID].e = float16_t(ID);
    if (ID % 3u != 0u) {
        items[ID].c = uint16_t(items[ID].g >> 20);
        bytes[ID] = uint8_t(ID);
    }
    bytes[60u + 3u * ID] ^= uint8_t(0x55);
}
