#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
// Adds up any number of integers, in any number of workgroups, with one atomic add for each subgroup.
//
//   gpufs run examples/sum.comp --set values=1,2,3,-10 --print total

layout(local_size_x = 64) in;

layout(binding = 0) readonly buffer Values { int values[]; };
layout(binding = 1) buffer Total { int total; };

void main() {
    uint invocations = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    int mine = 0;
    for (uint i = gl_GlobalInvocationID.x; i < values.length(); i += invocations) mine += values[i];
    int ours = subgroupAdd(mine);
    if (subgroupElect()) atomicAdd(total, ours);
}
