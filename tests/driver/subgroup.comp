#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Out { uint size, counted; };

void main() {
    uint lanes = subgroupAdd(1);
    if (gl_LocalInvocationIndex == 0) size = gl_SubgroupSize, counted = lanes;
}
