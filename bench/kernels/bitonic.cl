#define SIZE 256
__attribute__((reqd_work_group_size(SIZE, 1, 1)))
kernel void bitonic(global const uint *keys, global uint *sorted) {
    local uint run[SIZE];
    uint lane = get_local_id(0);
    run[lane] = keys[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 2; k <= SIZE; k <<= 1) {
        for (uint j = k >> 1; j > 0; j >>= 1) {
            uint other = lane ^ j;
            if (other > lane) {
                uint a = run[lane], b = run[other];
                if (((lane & k) == 0) == (a > b)) {
                    run[lane] = b;
                    run[other] = a;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    }
    sorted[get_global_id(0)] = run[lane];
}
