// DenormFlushToZero for halves, packed ones too.
// buffer 0: f32 -1e-6 0.5 u32 0x040003ff
// expect 1: 0x38008000 f32 0 0x38800000 -0
#version 450
#extension GL_EXT_spirv_intrinsics : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
spirv_execution_mode(capabilities = [4465], 4460, 16);
layout(binding = 0) buffer In { vec2 floats; uint halves; };
layout(binding = 1, std430) buffer Out { uint bits; float low, high, narrowed; };

void main() {
    bits = packHalf2x16(floats);
    low = unpackHalf2x16(halves).x;
    high = unpackHalf2x16(halves).y;
    narrowed = float(float16_t(floats.x));
}
