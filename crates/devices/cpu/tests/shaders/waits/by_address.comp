// The first workgroup waits for all the rest, through a buffer device address.
// The module is not optimised, since spirv-opt deletes a loop that only loads.
// optimise: no
// groups: 3000 1 1
// push: u64 &0
// expect 0: 2999 7
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 1) in;
layout(buffer_reference) coherent buffer State { uint done, result; };
layout(push_constant) uniform Push { State state; };

void main() {
    if (gl_WorkGroupID.x > 0u) {
        atomicAdd(state.done, 1u);
        return;
    }
    while (state.done + 1u < gl_NumWorkGroups.x) {}
    state.result = 7u;
}
