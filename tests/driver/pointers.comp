#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 8) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference) buffer List { Words words; };
layout(push_constant) uniform Push { uint first; List list; };

void main() { list.words.at[gl_LocalInvocationIndex] = first + gl_LocalInvocationIndex; }
