#version 450
// Works for as many steps as the first word says, and then clears that.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Toil { uint steps; uint result; };
void main() {
    uint x = gl_GlobalInvocationID.x, count = steps;
    for (uint i = 0; i < count; i++) x = (x ^ x >> 7) * 2654435761u + i;
    result = x;
    if (gl_GlobalInvocationID.x == 0) steps = 0;
}
