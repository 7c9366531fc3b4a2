#version 450
// Swaps the buffer with whatever workgroup memory holds.
layout(local_size_x = 64) in;
layout(binding = 0) buffer Words { uint words[]; };
shared uint kept[1024];
void main() {
    for (uint i = gl_LocalInvocationIndex; i < 1024u; i += 64u) words[i] = atomicExchange(kept[i], words[i]);
}
