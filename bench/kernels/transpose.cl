#define TILE 32
#define ROWS 8
__attribute__((reqd_work_group_size(TILE, ROWS, 1)))
kernel void transpose(global const float *source, global float *target, uint width, uint height) {
    local float tile[TILE][TILE + 1];
    uint cx = get_group_id(0) * TILE, cy = get_group_id(1) * TILE, x = get_local_id(0), y = get_local_id(1);
    uint base = get_group_id(2) * width * height;
    for (uint j = 0; j < TILE; j += ROWS) tile[y + j][x] = source[base + (cy + y + j) * width + cx + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint j = 0; j < TILE; j += ROWS) target[base + (cx + y + j) * height + cy + x] = tile[x][y + j];
}
