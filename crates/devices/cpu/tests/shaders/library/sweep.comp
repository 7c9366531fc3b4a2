// The vector forms of the functions stay near the C library's, which the interpreter calls.
// groups: 8 1 1
// tolerance: 5e-4
// expect: f32 ~*9728
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 64) in;
#include "../common.glsl"

void main() {
    float x = (float(ID) - 255.5) / 256.0, positive = exp2(x * 60.0);
    put(sin(x * 3.14)); put(cos(x * 3.14)); put(sin(x * 100.0)); put(tan(x * 1.4)); put(asin(x)); put(acos(x));
    put(atan(x * 50.0)); put(atan(x, cos(x * 9.0))); put(sinh(x * 20.0)); put(cosh(x * 20.0)); put(tanh(x * 100.0));
    put(asinh(x * 10.0)); put(acosh(1.0 + positive)); put(atanh(x)); put(exp(x * 80.0)); put(log(positive));
    put(log2(positive)); put(pow(positive, x)); put(inversesqrt(positive));
}
