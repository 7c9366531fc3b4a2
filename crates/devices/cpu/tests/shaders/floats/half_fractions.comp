// A half that is computed has one value, however many roundings the compiler leaves out: no fraction is negative.
// buffer 0: f32 0.1 33.3 250.5 0.7
// buffer 1: f32 30 91 250.5 10
// expect 2: 1*4
// optimise: no
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 4) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) buffer Verdicts { uint is_right[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    float16_t x = float16_t(a[i]) * float16_t(b[i]);
    is_right[i] = uint(fract(x) == 0.0hf && x - floor(abs(x)) == 0.0hf);
}
