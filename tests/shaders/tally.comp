#version 450
// Each invocation adds 1 to the word that the push constant names.
layout(local_size_x = 2) in;
layout(binding = 0) buffer Tally { uint counts[]; };
layout(push_constant) uniform Push { uint index; uint unused[30]; };
void main() { atomicAdd(counts[index], 1u); }
