#version 450
layout(local_size_x = 256) in;
layout(binding = 0) writeonly buffer Numbers { uint numbers[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    numbers[i] = 2 * i + 1;
}
