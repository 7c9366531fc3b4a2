// A varying number over a uniform one: the quotient and the remainder must give the number back.
// buffer 0: 0
// buffer 1: edges 0 1 2 3 7 641 65537 0x7fffffff 0x80000001 0xfffffffe random*38
// expect 0: 0
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Faults { uint faults; };
layout(binding = 1) readonly buffer Numbers { uint numbers[]; };

void main() {
    uint a = numbers[gl_LocalInvocationIndex];
    for (int i = 0; i < 32 * numbers.length(); i++) {
        uint b = numbers[i / 32] >> (i % 32), by = max(b, 1u), high, low;
        umulExtended(a / b, by, high, low);
        if (high != 0u || low > a || a - low != a % b || a % b >= by) atomicAdd(faults, 1u);
    }
}
