// What a shader calls once it has been rewritten for glslang. A paragraph that starts by naming its functions is left
// out unless the shader uses one. glslang finds most mixes of argument types ambiguous, so each type has an overload.
#define GPUFS_VECTORS(F, T) F(T) F(T##2) F(T##3) F(T##4)
#define GPUFS_ROWS(F, T) F(T##x2) F(T##x3) F(T##x4)

// gpufs_if, gpufs_else: mark where code starts that is to run only under a condition.
#define GPUFS_IF(T) T gpufs_if(const T x) { return x; }
GPUFS_VECTORS(GPUFS_IF, bool)
void gpufs_else() {}

// gpufs_late, gpufs_early: mark the target and the value of a compound assignment.
void gpufs_late() {}
void gpufs_early() {}

// gpufs_product: marks the result of mul.
#define GPUFS_PRODUCT(T) T gpufs_product(const T x) { return x; }
#define GPUFS_PRODUCTS(T) GPUFS_VECTORS(GPUFS_PRODUCT, T) \
    GPUFS_ROWS(GPUFS_PRODUCT, T##2) GPUFS_ROWS(GPUFS_PRODUCT, T##3) GPUFS_ROWS(GPUFS_PRODUCT, T##4)
GPUFS_VECTORS(GPUFS_PRODUCT, int) GPUFS_VECTORS(GPUFS_PRODUCT, uint) GPUFS_PRODUCTS(float) GPUFS_PRODUCTS(double)

// gpufs_widen: makes floats of halves, and takes no other type that glslang's intrinsics lack.
#define GPUFS_KEEP(T) T gpufs_widen(T x) { return x; }
#define GPUFS_WIDEN(H, F) F gpufs_widen(H x) { return x; }
GPUFS_VECTORS(GPUFS_KEEP, bool) GPUFS_VECTORS(GPUFS_KEEP, int) GPUFS_VECTORS(GPUFS_KEEP, uint)
GPUFS_VECTORS(GPUFS_KEEP, float) GPUFS_VECTORS(GPUFS_KEEP, double)
GPUFS_ROWS(GPUFS_KEEP, float2) GPUFS_ROWS(GPUFS_KEEP, float3) GPUFS_ROWS(GPUFS_KEEP, float4)
GPUFS_ROWS(GPUFS_KEEP, double2) GPUFS_ROWS(GPUFS_KEEP, double3) GPUFS_ROWS(GPUFS_KEEP, double4)
#ifdef GPUFS_16_BITS
GPUFS_WIDEN(half, float) GPUFS_WIDEN(half2, float2) GPUFS_WIDEN(half3, float3) GPUFS_WIDEN(half4, float4)
#endif

// gpufs_WaveActiveAllEqual: glslang gives one answer for a whole vector.
#define GPUFS_EQUAL(T) bool gpufs_WaveActiveAllEqual(T x) { return WaveActiveAllEqual(x); } \
    bool2 gpufs_WaveActiveAllEqual(T##2 x) { return bool2(WaveActiveAllEqual(x.x), WaveActiveAllEqual(x.y)); } \
    bool3 gpufs_WaveActiveAllEqual(T##3 x) { return bool3(gpufs_WaveActiveAllEqual(x.xy), WaveActiveAllEqual(x.z)); } \
    bool4 gpufs_WaveActiveAllEqual(T##4 x) { return bool4(gpufs_WaveActiveAllEqual(x.xyz), WaveActiveAllEqual(x.w)); }
GPUFS_EQUAL(int) GPUFS_EQUAL(uint) GPUFS_EQUAL(float) GPUFS_EQUAL(double)

// gpufs_count, gpufs_stride: take the results of GetDimensions.
static uint gpufs_count, gpufs_stride;

// gpufs_original: takes the value that InterlockedCompareStore replaces.
static uint gpufs_original;

// gpufs_bound: marks the value of a ByteAddressBuffer's minimum or maximum, whose type says how to compare.
uint gpufs_bound(const int x) { return x; }
uint gpufs_bound(const uint x) { return x; }

// gpufs_any, gpufs_all: glslang is wrong on constants that are not booleans.
#define GPUFS_ANY(T) bool gpufs_any(T x) { return any(x); } bool gpufs_all(T x) { return all(x); }
GPUFS_ANY(bool2) GPUFS_ANY(bool3) GPUFS_ANY(bool4)
bool gpufs_any(bool x) { return x; } bool gpufs_all(bool x) { return x; }

// gpufs_dot: sums the components of a product. glslang's own is wrong on integers and doubles.
#define GPUFS_DOT(T) T gpufs_dot(T x) { return x; } T gpufs_dot(T##2 x) { return x.x + x.y; } \
    T gpufs_dot(T##3 x) { return x.x + x.y + x.z; } T gpufs_dot(T##4 x) { return x.x + x.y + x.z + x.w; }
GPUFS_DOT(int) GPUFS_DOT(uint) GPUFS_DOT(float) GPUFS_DOT(double)

// gpufs_sign: the result is an integer, and is not negative for an unsigned argument.
#define GPUFS_SIGN(T, I) I gpufs_sign(T x) { return (I)(x > 0) - (I)(x < 0); }
#define GPUFS_SIGNS(T) GPUFS_SIGN(T, int) GPUFS_SIGN(T##2, int2) GPUFS_SIGN(T##3, int3) GPUFS_SIGN(T##4, int4)
GPUFS_SIGNS(int) GPUFS_SIGNS(uint) GPUFS_SIGNS(float) GPUFS_SIGNS(double)

// gpufs_min, gpufs_max: glslang's own cut 64-bit arguments to 32 bits. R is the type that A and B are promoted to.
#define GPUFS_ORDER(R, A, B) \
    R gpufs_min(A x, B y) { R a = x, b = y; return b < a || a != a ? b : a; } \
    R gpufs_max(A x, B y) { R a = x, b = y; return b > a || a != a ? b : a; }
#define GPUFS_ORDER_VECTORS(R, A, B, N) \
    GPUFS_ORDER(R##N, A##N, B##N) GPUFS_ORDER(R##N, A##N, B) GPUFS_ORDER(R##N, A, B##N)
#define GPUFS_ORDERS(R, A, B) GPUFS_ORDER(R, A, B) \
    GPUFS_ORDER_VECTORS(R, A, B, 2) GPUFS_ORDER_VECTORS(R, A, B, 3) GPUFS_ORDER_VECTORS(R, A, B, 4)
#define GPUFS_MIXED(R, A) GPUFS_ORDERS(R, R, A) GPUFS_ORDERS(R, A, R)
GPUFS_ORDERS(int, int, int) GPUFS_ORDERS(uint, uint, uint) GPUFS_MIXED(uint, int)
GPUFS_ORDERS(float, float, float) GPUFS_MIXED(float, int) GPUFS_MIXED(float, uint)
GPUFS_ORDERS(double, double, double) GPUFS_MIXED(double, int) GPUFS_MIXED(double, uint) GPUFS_MIXED(double, float)
GPUFS_ORDER(uint64_t, uint64_t, uint64_t)

// gpufs_lit: glslang multiplies by the exponent.
float4 gpufs_lit(float light, float halfway, float exponent) {
    float specular = 0;
    if (light >= 0 && halfway >= 0) specular = exp2(log2(max(halfway, 1e-38)) * exponent);
    return float4(1, max(light, 0), specular, 1);
}

// gpufs_msad4: glslang knows only its name.
uint4 gpufs_msad4(uint reference, uint2 source, uint4 sums) {
    for (uint start = 0; start < 4; start++) {
        for (uint at = 0; at < 4; at++) {
            int wanted = reference >> 8 * at & 255, found = source[(start + at) / 4] >> (start + at) % 4 * 8 & 255;
            if (wanted != 0) sums[start] += abs(wanted - found);
        }
    }
    return sums;
}

// gpufs_sincos: glslang evaluates the angle twice, and the second time after it has stored the sine.
#define GPUFS_SINCOS(T) void gpufs_sincos(T x, out T sine, out T cosine) { sine = sin(x); cosine = cos(x); }
GPUFS_VECTORS(GPUFS_SINCOS, float)

// gpufs_modf, gpufs_frexp: glslang does not convert what these store.
#define GPUFS_PARTS(T) \
    T gpufs_modf(T x, out T whole) { return modf(x, whole); } \
    T gpufs_frexp(T x, out T exponent) { return frexp(x, exponent); }
GPUFS_VECTORS(GPUFS_PARTS, float)

// gpufs_f16tof32, gpufs_f32tof16: glslang evaluates the argument once for each component.
#define GPUFS_HALF(F, U) F gpufs_f16tof32(U x) { return f16tof32(x); } U gpufs_f32tof16(F x) { return f32tof16(x); }
GPUFS_HALF(float, uint) GPUFS_HALF(float2, uint2) GPUFS_HALF(float3, uint3) GPUFS_HALF(float4, uint4)

// gpufs_Store: glslang converts a float instead of storing its bits, and evaluates a vector once for each component.
// A type that is not 32 bits wide has no body, so that it is refused and not converted.
#define GPUFS_STORE(T, STORE) \
    void gpufs_Store(RWByteAddressBuffer buffer, uint at, T x) { buffer.STORE(at, asuint(x)); }
#define GPUFS_STORES(T) \
    GPUFS_STORE(T, Store) GPUFS_STORE(T##2, Store2) GPUFS_STORE(T##3, Store3) GPUFS_STORE(T##4, Store4)
#define GPUFS_NO_STORE(T) void gpufs_Store(RWByteAddressBuffer buffer, uint at, T x);
GPUFS_STORES(uint) GPUFS_STORES(int) GPUFS_STORES(float)
GPUFS_VECTORS(GPUFS_NO_STORE, double) GPUFS_NO_STORE(uint64_t)
#ifdef GPUFS_16_BITS
GPUFS_VECTORS(GPUFS_NO_STORE, half) GPUFS_VECTORS(GPUFS_NO_STORE, min16int) GPUFS_VECTORS(GPUFS_NO_STORE, min16uint)
#endif
