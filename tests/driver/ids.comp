#version 450
// Each item of an 8 x 8 x 8 grid gets the id of its workgroup.
layout(local_size_x = 2) in;
layout(binding = 0) buffer Out { uint words[]; };

void main() {
    uvec3 item = gl_GlobalInvocationID, group = gl_WorkGroupID;
    words[item.x + 8 * item.y + 64 * item.z] = 1000 + group.x + 10 * group.y + 100 * group.z;
}
