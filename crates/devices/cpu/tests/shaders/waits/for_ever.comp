// Workgroups that wait in vain can be cancelled, however many are under way.
// The module is not optimised, since spirv-opt deletes a loop that only loads.
// optimise: no
// groups: 5000 1 1
// buffer 0: 0
// ends: never
#version 450
layout(local_size_x = 1) in;
layout(binding = 0) coherent buffer State { uint flag; };

void main() { while (flag == 0u) {} }
