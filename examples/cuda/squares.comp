#version 450
layout(local_size_x = 256) in;
layout(binding = 0) writeonly buffer Squares { uint squares[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    squares[i] = i * i;
}
