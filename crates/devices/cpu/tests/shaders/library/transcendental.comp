// Each function at three points, and then at a uniform one.
// buffer 1: f32 0.3 -0.85 0.02 0.6
// tolerance: 5e-4
// expect: f32 0.867423 -0.165823 0.0699428 0.497571 -0.986156 0.997551 0.309336 -1.13833 0.0200027 0.304702 -1.01596
// expect: 0.0200013 1.26609 2.58676 1.55077 0.809782 -1.24653 0.0698848 0.982793 -2.41169 2.89661 1.25386 -9.76929
// expect: 0.0700572 1.60379 9.82034 1.00245 0.781806 -0.994802 0.0698859 0.916291 -1.81051 0.069943 1.19957 2.70391
// expect: 0.0848273 0.30952 -1.25615 0.0200027 2.85765 0.0510474 1.07251 2.07053 0.127185 1.04972 -0.210721 1.87219
// expect: -5.62682 -0.304006 2.70099 -8.11779 0.93874 0.203649 0.893565 1.11111 0.392157 16.6667 0.00523599 -0.0148353
// expect: 0.000349066 17.1887 -48.7014 1.14592 0.863209 0.863209 0.863209 -0.504846 -0.504846 -0.504846 0.684137
// expect: 0.684137 0.684137 0.643523 0.643523 0.643523 0.927274 0.927274 0.927274 1.12638 1.12638 1.12638 0.876059
// expect: 0.876059 0.876059 4.02186 4.02186 4.02186 4.14431 4.14431 4.14431 0.970452 0.970452 0.970452 1.48748 1.48748
// expect: 1.48748 2.1235 2.1235 2.1235 0.693147 0.693147 0.693147 8.16617 8.16617 8.16617 4.28709 4.28709 4.28709
// expect: 1.17557 1.17557 1.17557 1.69599 1.69599 1.69599 2.02454 2.02454 2.02454 0.555556 0.555556 0.555556 0.010472
// expect: 0.010472 0.010472 34.3775 34.3775 34.3775
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 3) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { float inputs[]; };

void operate(float x) {
    float wide = x * 3.5, positive = x * x * 9.0;
    put(sin(wide)); put(cos(wide)); put(tan(x)); put(asin(x)); put(acos(x)); put(atan(wide)); put(atan(x, x - 0.1));
    put(sinh(wide)); put(cosh(wide)); put(tanh(wide)); put(asinh(wide)); put(acosh(positive + 1.0)); put(atanh(x));
    put(exp(wide)); put(exp2(wide)); put(log(positive)); put(log2(positive)); put(pow(positive, x));
    put(inversesqrt(positive)); put(radians(x)); put(degrees(x));
}

void main() {
    operate(inputs[LOCAL]);
    operate(inputs[3]);
}
