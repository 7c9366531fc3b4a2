// DenormPreserve, SignedZeroInfNanPreserve and RoundingModeRTE ask for what every shader gets.
// optimise: no
// buffer 0: f32 0x00000003 -0 inf 0.5
// expect 1: f32 0x00000002 0 -0 nan nan 0x00000003 0
#version 450
#extension GL_EXT_spirv_intrinsics : require
spirv_execution_mode(capabilities = [4464], 4459, 32);
spirv_execution_mode(capabilities = [4466], 4461, 32);
spirv_execution_mode(capabilities = [4467], 4462, 32);
layout(binding = 0) buffer In { float tiny, zero, infinity, halving; };
layout(binding = 1) buffer Out { float results[7]; };

void main() {
    results = float[](tiny * halving, zero + 0.0, zero * 1.0, infinity * 0.0, infinity - infinity, max(tiny, zero), 0.0 - zero);
}
