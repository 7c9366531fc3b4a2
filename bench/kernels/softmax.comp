#version 450
// Softmax of each row, one row per workgroup: strided loops and two reductions in shared memory.
#define SIZE 128
layout(local_size_x = SIZE) in;
layout(std430, binding = 0) readonly buffer Logits { float logits[]; };
layout(std430, binding = 1) writeonly buffer Chances { float chances[]; };
layout(push_constant) uniform Params { uint columns; };

shared float partial[SIZE];

void main() {
    uint lane = gl_LocalInvocationID.x, row = gl_WorkGroupID.x * columns;
    float top = -1e30;
    for (uint i = lane; i < columns; i += SIZE) top = max(top, logits[row + i]);
    partial[lane] = top;
    barrier();
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] = max(partial[lane], partial[lane + stride]);
        barrier();
    }
    top = partial[0];
    barrier();
    float sum = 0.0;
    for (uint i = lane; i < columns; i += SIZE) sum += exp(logits[row + i] - top);
    partial[lane] = sum;
    barrier();
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] += partial[lane + stride];
        barrier();
    }
    float scale = 1.0 / partial[0];
    for (uint i = lane; i < columns; i += SIZE) chances[row + i] = exp(logits[row + i] - top) * scale;
}
