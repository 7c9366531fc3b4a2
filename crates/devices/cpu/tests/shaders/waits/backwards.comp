// Each workgroup waits for the next, by the Vulkan memory model's acquire and release.
// groups: 30 1 1
// expect 0: 30 29 28 27 26 25 24 23 22 21 20 19 18 17 16 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1
#version 450
#pragma use_vulkan_memory_model
#extension GL_KHR_memory_scope_semantics : require
layout(local_size_x = 1) in;
layout(binding = 0) buffer Words { uint words[]; };

void main() {
    uint me = gl_WorkGroupID.x, next = 0u;
    while (me + 1u < gl_NumWorkGroups.x && next == 0u)
        next = atomicLoad(words[me + 1u], gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsAcquire);
    atomicStore(words[me], next + 1u, gl_ScopeQueueFamily, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
}
