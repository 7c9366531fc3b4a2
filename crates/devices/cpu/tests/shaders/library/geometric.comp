// Lengths, directions and inverses, in each float width.
// buffer 1: f32 1 2 -3  0.5 -0.25 4  -2 0.125 0.75
// tolerance: 2e-3
// expect: f32 3.74166 4.03887 3 4 7.3697 4.11742 0.267261 0.123797 0.534522 -0.0618984 -0.801784 0.990375 0.5 0.316406
// expect: 0.84375 0.0922852 0 1 0.143863 0.919693 0.395776 -0.0953936 -0.907009 0.380875 0 0 0 0 0 0 3.74166 4.03887 1
// expect: 1.41421 2.23633 0.559082 2.7168 1.64844 1 1.41406 1 1.23077 0 3.07692 1.28235 0.918397 1.69412 -0.704973
// expect: -0.282353 -1.15886 2.62295 0.687036 2.65574 1.50677 0.983607 0.478394 -1.47541 0.558708
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 2) in;
#include "../common.glsl"
layout(binding = 1, scalar) readonly buffer Input { vec3 inputs[]; };

void main() {
    vec3 a = inputs[LOCAL], b = inputs[LOCAL + 1u];
    put(length(a)); put(length(a.z)); put(distance(a, b)); put(normalize(a)); put(smoothstep(-1.0, 3.0, a));
    put(refract(normalize(a), normalize(b), 0.7)); put(refract(normalize(a), normalize(b), 5.0));
    put(float(length(dvec3(a)))); put(float(inversesqrt(double(a.x)))); put(float(length(f16vec2(a))));
    put(float(exp(float16_t(a.x)))); put(float(inversesqrt(float16_t(a.x))));
    put(inverse(mat2(a.xy, b.yz)) * vec2(1, 2));
    put(inverse(mat3(a, b, b.zxy)) * vec3(1, 2, 3));
    put(inverse(mat4(a, 1, b, 2, 3, a.zxy, 4, b.yxz)) * vec4(1, 2, 3, 4));
}
