// Null, before the start, across and past the end, misaligned, cut to 32 bits, and in no buffer: only two are good.
// buffer 0: u64 0 &1-4 &1 &1+2 &1+4 &1+8 &1+12 u64 0xffffff00 0xfffffffffffffffc &7
// buffer 1: 5 6 u16 7
// expect 1: 116 117 u16 7
// expect 2: 0 0 5 0 6 0 0 0 0 0
// expect 3: 0 0 15 0 16 0 0 0 0 0
// expect 4: 0 0 116 0 117 0 0 0 0 0
// portable: yes
#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 10) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Word { uint value; };
layout(binding = 0) buffer Pointers { Word pointers[10]; };
layout(binding = 2) buffer Loaded { uint loaded[]; };
layout(binding = 3) buffer Old { uint old[]; };
layout(binding = 4) buffer Uniform { uint together[]; };

void main() {
    uint i = gl_LocalInvocationIndex;
    loaded[i] = pointers[i].value;
    pointers[i].value = loaded[i] + 10u;
    old[i] = atomicAdd(pointers[i].value, 1u);
    barrier();
    for (int k = 0; k < pointers.length(); k++) {
        atomicAdd(pointers[k].value, 10u);
        barrier();
        if (i == 0u) together[k] = pointers[k].value;
    }
}
