#version 450
#extension GL_EXT_debug_printf : enable
layout(local_size_x = 1) in;
layout(binding = 0) buffer Words { uint words[]; };
void main() { debugPrintfEXT("group %u has %v2f", gl_WorkGroupID.x, vec2(words[0], 0.5)); }
