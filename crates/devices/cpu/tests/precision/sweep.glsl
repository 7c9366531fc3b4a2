// One row of workgroups for each function. The test defines `BITS_WIDE`, `GREATEST_EXPONENT` and `CASES`.
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
layout(local_size_x = 64) in;

#if BITS_WIDE == 16
#define T float16_t
#define V(name) f16##name
#define BITS(x) uint(float16BitsToUint16(x))
#elif BITS_WIDE == 32
#define T float
#define V(name) name
#define BITS(x) floatBitsToUint(x)
#else
#define T double
#define V(name) d##name
#define BITS(x) uint(doubleBitsToUint64(x))
#endif

layout(binding = 0) readonly buffer Operands { T operands[]; };
layout(binding = 1) writeonly buffer Results { V(vec4) results[]; };

spirv_instruction(set = "GLSL.std.450", id = 79) T nmin(T x, T y);
spirv_instruction(set = "GLSL.std.450", id = 80) T nmax(T x, T y);
spirv_instruction(set = "GLSL.std.450", id = 81) T nclamp(T x, T low, T high);

#define X(k) operands[first + (k) * points + gl_GlobalInvocationID.x]
#define a X(0)
#define b X(1)
#define c X(2)
#define A V(vec3)(X(0), X(1), X(2))
#define B V(vec3)(X(3), X(4), X(5))
#define C V(vec3)(X(6), X(7), X(8))
#define M2 V(mat2)(A, X(3))
#define M3 V(mat3)(A, B, C)
#define M4 V(mat4)(A, B, C, X(9), X(10), X(11), X(12), X(13), X(14), X(15))
#define I(x) int(BITS(x))
#define HALVES(x) unpack16(uint(x))

void main() {
    uint points = gl_NumWorkGroups.x * gl_WorkGroupSize.x, first;
    V(vec4) result;
    T whole;
    int exponent;
    switch (gl_WorkGroupID.y) { CASES }
    results[gl_WorkGroupID.y * points + gl_GlobalInvocationID.x] = result;
}
