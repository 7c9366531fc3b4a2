#define SIZE 128
__attribute__((reqd_work_group_size(SIZE, 1, 1)))
kernel void softmax(global const float *logits, global float *chances, uint columns) {
    local float partial[SIZE];
    uint lane = get_local_id(0), row = get_group_id(0) * columns;
    float top = -1e30f;
    for (uint i = lane; i < columns; i += SIZE) top = max(top, logits[row + i]);
    partial[lane] = top;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] = max(partial[lane], partial[lane + stride]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    top = partial[0];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (uint i = lane; i < columns; i += SIZE) sum += exp(logits[row + i] - top);
    partial[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] += partial[lane + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    float scale = 1.0f / partial[0];
    for (uint i = lane; i < columns; i += SIZE) chances[row + i] = exp(logits[row + i] - top) * scale;
}
