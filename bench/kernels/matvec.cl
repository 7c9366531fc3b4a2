__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void matvec(global const float *a, global const float *x, global float *y, uint rows, uint columns) {
    uint row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (uint k = 0; k < columns; k++) sum += a[row * columns + k] * x[k];
    y[row] = sum;
}
