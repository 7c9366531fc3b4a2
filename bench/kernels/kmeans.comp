#version 450
// The nearest centre for each point: a private array, nested loops and a branch on the data.
#define DIMENSIONS 8
layout(local_size_x = 64) in;
layout(std430, binding = 0) readonly buffer Points { float points[]; };
layout(std430, binding = 1) readonly buffer Centres { float centres[]; };
layout(std430, binding = 2) writeonly buffer Nearest { uint nearest[]; };
layout(push_constant) uniform Params { uint n, clusters; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= n) return;
    float point[DIMENSIONS];
    for (uint d = 0; d < DIMENSIONS; d++) point[d] = points[i * DIMENSIONS + d];
    float least = 1e30;
    uint best = 0;
    for (uint c = 0; c < clusters; c++) {
        float square = 0.0;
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
