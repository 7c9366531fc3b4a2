// Every exact operation on the float type T, whose bits BITS_OF gives. Any NaN is put as all ones.
void put_bits(T x) { put(isnan(x) ? ~0ul : uint64_t(BITS_OF(x))); }

void operate(T a, T b) {
    put_bits(a + b); put_bits(a - b); put_bits(a * b); put_bits(a / b); put_bits(-a); put_bits(abs(a));
    put_bits(sqrt(a)); put_bits(floor(a)); put_bits(ceil(a)); put_bits(trunc(a)); put_bits(roundEven(a));
    put_bits(a < b ? a : b);
    put_bits(T(float16_t(a))); put_bits(T(float(a)));
    put(uint(a == b) | uint(a != b) << 1 | uint(a < b) << 2 | uint(a <= b) << 3 | uint(a > b) << 4 | uint(a >= b) << 5
        | uint(isnan(a)) << 6 | uint(isinf(a)) << 7);
    T small = abs(a) < T(100) ? a : T(99.5);
    put(int(small)); put(uint(abs(small))); put(int(int8_t(small))); put(uint64_t(int64_t(small)));
}

#include "operands.glsl"
