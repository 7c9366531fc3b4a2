// Reads of each width, from buffers that end in part of an element.
// push: 0
// buffer 1: u8 random*203
// buffer 2: u8 random*203
// buffer 3: u8 random*203
// buffer 4: u8 random*407
// buffer 0: @15692
// crc32 0: 0x75bca67e
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer A { uint8_t bytes[]; };
layout(binding = 2) readonly buffer B { uint16_t halves[]; };
layout(binding = 3) readonly buffer C { uint before; uint words[]; };
layout(binding = 4) readonly buffer D { uint64_t wides[]; };

void visit(uint i) {
    put(READ(words, i) + READ(wides, int(i)) + READ(bytes, i + 153u) + READ(halves, i + 51u));
}

#include "indices.glsl"

void main() { visit_all(49u); }
