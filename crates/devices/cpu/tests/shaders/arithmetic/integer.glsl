// Every operation on the unsigned type T and the signed type S, of BITS bits.
#if BITS == 64
#define PUT(x) put(uint64_t(x))
#else
#define PUT(x) put(uint(x))
#endif

void operate(T a, T b) {
    S p = S(a), q = S(b);
    T count = b & T(BITS - 1), divisor = b == T(0) ? T(5) : b;
    S signed_divisor = q == S(0) || q == S(-1) ? S(-5) : q;
    PUT(a + b); PUT(a - b); PUT(a * b); PUT(-p); PUT(~a); PUT(a & b); PUT(a | b); PUT(a ^ b);
    PUT(a / divisor); PUT(a % divisor); PUT(p / signed_divisor); PUT(S(a >> 1) % max(q, S(1)));
    PUT(a / T(7)); PUT(a % T(10)); PUT(p / S(-7)); PUT(p / S(4));
    PUT(a << count); PUT(a >> count); PUT(p >> count); PUT(p >> (BITS - 1));
    PUT(min(a, b)); PUT(max(a, b)); PUT(min(p, q)); PUT(max(p, q)); PUT(abs(p)); PUT(sign(p));
    PUT(clamp(a, T(2), T(100))); PUT(clamp(p, S(-2), S(100)));
    put(uint(a == b) | uint(a != b) << 1 | uint(a < b) << 2 | uint(a <= b) << 3 | uint(a > b) << 4 | uint(a >= b) << 5
        | uint(p < q) << 6 | uint(p <= q) << 7 | uint(p > q) << 8 | uint(p >= q) << 9);
    put(uint(uint8_t(a))); put(int(int16_t(p))); put(uint64_t(a)); put(uint64_t(int64_t(p)));
    put(float(a)); put(float(p)); put(doubleBitsToUint64(double(a))); put(doubleBitsToUint64(double(p)));
}

#include "operands.glsl"
