uint cell(uint x, uint y, uint width, uint height) {
    return ((uint)get_global_id(2) * height + y % height) * width + x % width;
}

__attribute__((reqd_work_group_size(8, 8, 1)))
kernel void life(global const uint *before, global uint *after, uint width, uint height) {
    uint x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    uint around = 0;
    for (uint dy = 0; dy < 3; dy++)
        for (uint dx = 0; dx < 3; dx++)
            if (dx != 1 || dy != 1) around += before[cell(x + width + dx - 1, y + height + dy - 1, width, height)];
    uint here = cell(x, y, width, height);
    after[here] = around == 3 || (around == 2 && before[here] == 1) ? 1 : 0;
}
