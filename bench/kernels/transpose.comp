#version 450
// Transposes a matrix through a padded tile in shared memory. Both sides are multiples of TILE. One matrix per z.
#define TILE 32
#define ROWS 8
layout(local_size_x = TILE, local_size_y = ROWS) in;
layout(std430, binding = 0) readonly buffer Source { float source[]; };
layout(std430, binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Params { uint width, height; };

shared float tile[TILE][TILE + 1];

void main() {
    uvec2 corner = gl_WorkGroupID.xy * TILE, at = gl_LocalInvocationID.xy;
    uint base = gl_WorkGroupID.z * width * height;
    for (uint j = 0; j < TILE; j += ROWS)
        tile[at.y + j][at.x] = source[base + (corner.y + at.y + j) * width + corner.x + at.x];
    barrier();
    for (uint j = 0; j < TILE; j += ROWS)
        target[base + (corner.x + at.y + j) * height + corner.y + at.x] = tile[at.x][at.y + j];
}
