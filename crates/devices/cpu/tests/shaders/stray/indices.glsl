// Calls `visit` with indices that leave an array of `len` at either end, or wrap around, inside a run of lanes.
// Two invocations never get the same index from one call. It needs `push: 0`.
#ifndef HAS_PUSH
layout(push_constant) uniform Push { uint zero; };
#endif
#ifndef BETWEEN_VISITS
#define BETWEEN_VISITS
#endif
#define VISIT(i) visit(i); BETWEEN_VISITS

void visit_all(uint len) {
    uint starts[] = uint[](0u, 1u, -5u, len - 5u, len, 0x7ffffffbu, 0x3ffffffbu, 0x1ffffffbu, -0x3ffffffbu);
    for (uint k = 0u; k < 9u + zero; k++) {
        uint start = starts[k];
        VISIT(start + LOCAL) VISIT(start - LOCAL) VISIT(start + 2u * LOCAL) VISIT(start + 3u * LOCAL)
        VISIT(start + 4u * LOCAL) VISIT(start + 16u * LOCAL) VISIT(start + (LOCAL ^ 5u) * (1u + zero))
        VISIT((start + LOCAL) * 2u) VISIT(start + LOCAL * 0x04000001u)
        if (LOCAL % 3u != 1u) VISIT(start + LOCAL)
        if (LOCAL == 2u) VISIT(start)
    }
}
