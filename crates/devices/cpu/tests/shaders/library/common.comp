// GLSL.std.450's functions that have exact answers.
// groups: 2 1 1
// buffer 1: f32 random*192
// buffer 0: @20992
// crc32 0: 0x10dc62d8
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 32) in;
#include "../common.glsl"
layout(binding = 1, scalar) readonly buffer Input { vec3 inputs[]; };

void operate(vec3 v) {
    float a = v.x, b = v.y, c = v.z, whole;
    int exponent;
    put(sign(a)); put(fract(a)); put(round(a + 0.01)); put(min(a, b)); put(max(a, b)); put(clamp(v, -1.0, 2.5));
    put(mix(a, b, fract(c))); put(step(a, v)); put(fma(a, b, c)); put(mod(a, 2.0)); put(mod(a, -0.5));
    put(modf(a, whole)); put(whole); put(frexp(a, exponent)); put(exponent); put(ldexp(a, int(b * 8.0)));
    put(dot(v, v.yzx)); put(cross(v, v.zxx)); put(reflect(v, vec3(0, 1, 0))); put(faceforward(v, v.yzx, v.zzy));
    double d = a, wide_whole;
    put(float(fract(d))); put(float(modf(d, wide_whole))); put(float(frexp(d, exponent))); put(exponent);
    put(float(ldexp(d, int(b)))); put(float(sign(d))); put(float(mix(d, double(b), 0.25lf)));
    float16_t h = float16_t(a);
    put(float(fract(h))); put(float(sign(h))); put(float(clamp(h, -1.0hf, 2.5hf))); put(float(fma(h, 2.0hf, 1.0hf)));
}

void main() {
    operate(inputs[ID]);
    operate(inputs[GROUP]);
}
