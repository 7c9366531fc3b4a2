#version 450
// A matrix of 4-bit weights times a vector, as in a language model: 32 weights share a scale. One row per workgroup.
#define SIZE 32
layout(local_size_x = SIZE) in;
layout(std430, binding = 0) readonly buffer Weights { uint weights[]; };
layout(std430, binding = 1) readonly buffer Scales { float scales[]; };
layout(std430, binding = 2) readonly buffer X { float x[]; };
layout(std430, binding = 3) writeonly buffer Y { float y[]; };
layout(push_constant) uniform Params { uint columns; };

shared float partial[SIZE];

void main() {
    uint lane = gl_LocalInvocationID.x, words = columns / 8, first = gl_WorkGroupID.x * words;
    float sum = 0.0;
    for (uint i = lane; i < words; i += SIZE) {
        uint word = weights[first + i];
        float block = 0.0;
        for (uint k = 0; k < 8; k++) block += (float((word >> (4 * k)) & 15) - 8.0) * x[8 * i + k];
        sum += block * scales[(first + i) / 4];
    }
    partial[lane] = sum;
    barrier();
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] += partial[lane + stride];
        barrier();
    }
    if (lane == 0) y[gl_WorkGroupID.x] = partial[0];
}
