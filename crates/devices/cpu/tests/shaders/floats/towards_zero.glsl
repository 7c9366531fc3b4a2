#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
spirv_execution_mode(capabilities = [4468], 4463, BITS);
layout(local_size_x = 16, local_size_y = 16) in;
layout(binding = 0) buffer In { FLOAT edges[]; };
layout(binding = 1) buffer Out { FLOAT results[][BITS < 64 ? 3 : 2]; };

void put(int k, FLOAT result) { results[gl_LocalInvocationIndex][k] = isnan(result) ? FLOAT(7) : result; }

void main() {
    FLOAT x = edges[gl_LocalInvocationID.y], y = edges[gl_LocalInvocationID.x];
    put(0, x + y);
    put(1, x - y);
#if BITS < 64
    put(2, x * y);
#endif
}
