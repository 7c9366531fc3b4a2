// Each invocation walks a linked list, whose nodes lie in two buffers, from its own start, and leaves its last node.
// buffer 0: &1 &2 &1+16 u64 0 &2+16
// expect 0: &2+16*3 u64 0 &2+16
// buffer 1: &2 u32 1 0 &2+16 u32 100 0
// buffer 2: &1+16 u32 10 0 u64 0 u32 1000 0
// expect 3: 1111 1110 1100 0 1000
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
layout(local_size_x = 5) in;
layout(buffer_reference) buffer Node;
layout(buffer_reference, buffer_reference_align = 8) buffer Node { Node next; uint value; };
layout(binding = 0) buffer Heads { Node heads[]; };
layout(binding = 3) buffer Sums { uint sums[]; };

Node after(Node node) { return node.next; }

void main() {
    uint i = gl_LocalInvocationIndex;
    for (Node node = heads[i]; uvec2(node) != uvec2(0); node = after(node)) {
        sums[i] += node.value;
        heads[i] = node;
    }
}
