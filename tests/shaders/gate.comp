#version 450
// Counts its starts in the second word, and then waits until the first is not 0.
layout(binding = 0) coherent volatile buffer Data { uint open; uint starts; };
void main() {
    atomicAdd(starts, 1);
    while (open == 0) {}
}
