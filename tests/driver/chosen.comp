#version 450
layout(binding = 0) buffer Out { uint count; } outs[3];
layout(push_constant) uniform Push { uint chosen; };

void main() { outs[chosen].count += 1; }
