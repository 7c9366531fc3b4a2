#define DIMENSIONS 8
__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void kmeans(global const float *points, global const float *centres, global uint *nearest, uint n,
                   uint clusters) {
    uint i = get_global_id(0);
    if (i >= n) return;
    float point[DIMENSIONS];
    for (uint d = 0; d < DIMENSIONS; d++) point[d] = points[i * DIMENSIONS + d];
    float least = 1e30f;
    uint best = 0;
    for (uint c = 0; c < clusters; c++) {
        float square = 0.0f;
        for (uint d = 0; d < DIMENSIONS; d++) {
            float gap = point[d] - centres[c * DIMENSIONS + d];
            square += gap * gap;
        }
        if (square < least) {
            least = square;
            best = c;
        }
    }
    nearest[i] = best;
}
