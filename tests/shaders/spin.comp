#version 450
// Spins for as long as the first word is 0.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Gate { uint open; };
void main() { while (atomicOr(open, 0u) == 0u) {} }
