// Writes of each width, to buffers that end in part of an element.
// push: 0
// buffer 1: @203
// buffer 2: @203
// buffer 3: @407
// crc32 1: 0xbfa23981
// crc32 2: 0xe087c847
// crc32 3: 0x744feb58
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 40) in;
#include "../common.glsl"
layout(binding = 1) buffer A { uint8_t bytes[]; };
layout(binding = 2) buffer B { uint before; uint words[]; };
layout(binding = 3) buffer C { uint64_t wides[]; };

void visit(uint i) {
    IF_INSIDE(bytes, i + 153u) bytes[i + 153u] = bytes[i + 153u] * uint8_t(3) + uint8_t(LOCAL);
    IF_INSIDE(words, i) words[i] = words[i] * 3u + LOCAL + 1u;
    IF_INSIDE(wides, i) wides[int(i)] = wides[i] * 3ul + LOCAL + 1ul;
}

#define BETWEEN_VISITS memoryBarrierBuffer(); barrier();
#include "indices.glsl"

void main() { visit_all(49u); }
