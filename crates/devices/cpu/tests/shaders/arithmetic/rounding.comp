// Conversions round once, to the nearest and then to even, and `precise` keeps a product from being fused.
// buffer 1: u64 0x1000001 0x1000003 0x8000008000000001 0xffffffffffffffff
// buffer 1: f64 1.00048828125 1.00048828125001 65519.9 65520 f32 1.000244140625 1.00048828125 4294967040 2147483648
// expect: f32 16777216 16777220 9223373136366403584 18446744073709551616  1 1.0009765625 65504 inf  0*4
// expect: u32 4294967040 2147483648 4294967040 2147483648
#version 450
#extension GL_GOOGLE_include_directive : require
layout(local_size_x = 4) in;
#include "../common.glsl"
layout(binding = 1) readonly buffer Input { uint64_t wide[4]; double fine[4]; float factor, square, large[2]; };

void main() {
    put(float(wide[LOCAL]));
    put(float(float16_t(fine[LOCAL])));
    precise float error = factor * factor - square;
    put(error);
    put(uint(large[LOCAL % 2u]));
}
