// Workgroup blocks share their bytes.
// expect: 0x3f800000 0x40000000 2 3
// optimise: no
#version 450
#extension GL_EXT_shared_memory_block : require
layout(local_size_x = 4) in;
layout(binding = 0) buffer Out { uint results[]; };
shared Floats { vec2 pair; } floats;
shared Words { uint cells[4]; } words;

void main() {
    uint id = gl_LocalInvocationIndex;
    words.cells[id] = id;
    barrier();
    if (id < 2u) floats.pair[id] = float(id + 1u);
    barrier();
    results[id] = words.cells[id];
}
