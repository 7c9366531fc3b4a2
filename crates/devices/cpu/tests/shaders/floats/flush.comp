// DenormFlushToZero for floats: operands, results and comparisons, but neither copies nor doubles.
// buffer 0: f32 0x00000001 0x80400000 0x00800000 0.5 1e30
// buffer 1: f64 0x0000000000000002 0
// expect 1: f64 0x0000000000000002 0x0000000000000001
// expect 2: 0 0x80000000 0 0x00800000 0 1 0x80400000 0x80400000 0
#version 450
#extension GL_EXT_spirv_intrinsics : require
spirv_execution_mode(capabilities = [4465], 4460, 32);
layout(binding = 0) buffer In { float least, negative, normal, halving, huge; };
layout(binding = 1) buffer Doubles { double tiny, halved; };
layout(binding = 2) buffer Out { uint bits[]; };

void put(int k, float result) { bits[k] = floatBitsToUint(result); }

void main() {
    put(0, least + least);
    put(1, negative * huge);
    put(2, normal * halving);
    put(3, normal + negative);
    put(4, abs(negative));
    bits[5] = uint(least == negative);
    put(6, negative);
    put(7, huge > halving ? negative : least);
    put(8, dot(vec2(normal, least), vec2(halving, huge)));
    halved = tiny * double(halving);
}
