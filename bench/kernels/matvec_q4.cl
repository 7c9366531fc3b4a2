#define SIZE 32
__attribute__((reqd_work_group_size(SIZE, 1, 1)))
kernel void matvec_q4(global const uint *weights, global const float *scales, global const float *x, global float *y,
                      uint columns) {
    local float partial[SIZE];
    uint lane = get_local_id(0), words = columns / 8, first = get_group_id(0) * words;
    float sum = 0.0f;
    for (uint i = lane; i < words; i += SIZE) {
        uint word = weights[first + i];
        float block = 0.0f;
        for (uint k = 0; k < 8; k++) block += ((float)((word >> (4 * k)) & 15) - 8.0f) * x[8 * i + k];
        sum += block * scales[(first + i) / 4];
    }
    partial[lane] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint stride = SIZE / 2; stride > 0; stride >>= 1) {
        if (lane < stride) partial[lane] += partial[lane + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (lane == 0) y[get_group_id(0)] = partial[0];
}
