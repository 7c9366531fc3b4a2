// Calls `check` with every lane active, and then with several patterns of idle lanes. `check` works each answer out a
// second time, one lane after another, from `is_active` and `number`.
void main() {
    present = SIZE - LOCAL / 32u * 32u >= 32u ? ~0u : (1u << SIZE % 32u) - 1u;
    active_lanes = present;
    check();
    const uint PATTERNS[] = uint[](0xaaaaaaaau, 0xffff0000u, 0x00000100u, 0x80000001u, 0x7f3c5ef6u);
    for (uint k = 0u; k < 5u; k++) {
        active_lanes = PATTERNS[k] & present;
        if (is_active(LANE)) check();
    }
    put(failed_line);
}
