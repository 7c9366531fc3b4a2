#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Numbers { uint v[]; };
void main() { v[gl_GlobalInvocationID.x] *= v[gl_GlobalInvocationID.x]; }
