// Every builtin, and what the workgroup's other invocations see of them.
#ifdef EXCHANGE
shared uint tile[SIZE];
#endif

void main() {
    uvec3 g = gl_GlobalInvocationID, extent = gl_NumWorkGroups * gl_WorkGroupSize, weights = uvec3(1, 1 << 11, 1 << 22);
    uint row_major = (g.z * extent.y + g.y) * extent.x + g.x;
    put(inputs[row_major]); put(inputs[g.x * extent.y + g.y]); put(inputs[gl_LocalInvocationID.y]);
    uvec3 local = gl_LocalInvocationID * weights, group = gl_WorkGroupID * weights;
    put(local.x + local.y + local.z); put(group.x + group.y + group.z);
    if (g.x + 1u < extent.x && g.y > 0u) step_to(inputs[row_major - extent.x + 1u]);
    for (uint k = 0u; k < gl_WorkGroupID.x % 3u; k++) step_to(inputs[GROUP + k]);
#ifdef EXCHANGE
    tile[LOCAL] = trail;
    barrier();
    step_to(tile[SIZE - 1u - LOCAL]);
#endif
    put(trail);
}
