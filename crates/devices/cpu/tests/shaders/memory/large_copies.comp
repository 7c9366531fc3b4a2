// Whole arrays move between layouts, and a value that was loaded does not change with its variable.
// buffer 0: 0..600
// expect 1: 599 7 1 0 40 599 7 2 1 40
#version 450
layout(local_size_x = 2) in;
struct Row { uint cells[600]; };
layout(binding = 0) buffer In { Row source; };
layout(binding = 1) buffer Out { uint results[]; };
Row kept;

uint after_clearing(const Row before, uint at) {
    kept.cells[at] = 7u;
    return before.cells[at];
}

void main() {
    uint id = gl_LocalInvocationIndex;
    kept = source;
    results[5u * id] = after_clearing(kept, 599u);
    results[5u * id + 1u] = kept.cells[599];
    Row other = kept;
    kept.cells[id + 1u] = 0u;
    results[5u * id + 2u] = other.cells[id + 1u];
    uint table[40] = uint[](1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20,
                            21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40);
    table[id] = 0u;
    results[5u * id + 3u] = table[0];
    results[5u * id + 4u] = table[39];
}
