#version 450
// One generation of Conway's Life on a torus. One board per z.
layout(local_size_x = 8, local_size_y = 8) in;
layout(std430, binding = 0) readonly buffer Before { uint before[]; };
layout(std430, binding = 1) writeonly buffer After { uint after[]; };
layout(push_constant) uniform Params { uint width, height; };

uint index(uint x, uint y) { return (gl_GlobalInvocationID.z * height + y % height) * width + x % width; }

void main() {
    uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y;
    if (x >= width || y >= height) return;
    uint around = 0;
    for (uint dy = 0; dy < 3; dy++)
        for (uint dx = 0; dx < 3; dx++)
            if (dx != 1 || dy != 1) around += before[index(x + width + dx - 1, y + height + dy - 1)];
    after[index(x, y)] = around == 3 || (around == 2 && before[index(x, y)] == 1) ? 1 : 0;
}
