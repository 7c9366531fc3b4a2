#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const float SCALE = 1;
layout(constant_id = 2) const bool NEGATES = false;
layout(binding = 0) buffer Out { float numbers[]; };
layout(push_constant) uniform Push { uint first; };

void main() { numbers[first + gl_LocalInvocationIndex] = (NEGATES ? -SCALE : SCALE) * (gl_LocalInvocationIndex + 1); }
