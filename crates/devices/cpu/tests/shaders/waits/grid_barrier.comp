// Far more workgroups than threads all meet three times. Each keeps its workgroup and private memory meanwhile.
// groups: 70 1 1
// expect 0: 210 0
#version 450
layout(local_size_x = 40) in;
layout(binding = 0) coherent buffer State { uint arrived, wrong; };
shared uint names[40];

void main() {
    uint me = gl_LocalInvocationIndex, own[70];
    names[me] = gl_WorkGroupID.x;
    for (uint k = 0u; k < gl_NumWorkGroups.x; k++) own[k] = gl_GlobalInvocationID.x + k;
    for (uint round = 1u; round <= 3u; round++) {
        barrier();
        if (me == 0u) {
            atomicAdd(arrived, 1u);
            while (arrived < round * gl_NumWorkGroups.x) {}
        }
        barrier();
        if (names[39u - me] != gl_WorkGroupID.x || own[me] != gl_GlobalInvocationID.x + me) atomicAdd(wrong, 1u);
    }
}
