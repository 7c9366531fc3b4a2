// A prefix sum by decoupled look-back. One invocation polls, and tells the others through workgroup memory.
// groups: 50 1 1
// buffer 1: @200
// expect 0: 0 4 8 12 16 20 24 28 32 36 40 44 48 52 56 60 64 68 72 76 80 84 88 92 96 100 104 108 112 116 120 124 128
// expect 0: 132 136 140 144 148 152 156 160 164 168 172 176 180 184 188 192 196
#version 450
layout(local_size_x = 4) in;
layout(binding = 0) buffer Prefixes { uint prefixes[]; };
layout(binding = 1) buffer States { uint states[]; };
const uint AGGREGATE = 1u << 30, PREFIX = 2u << 30;
shared uint seen;

void main() {
    uint group = gl_WorkGroupID.x, before = 0u;
    bool leads = gl_LocalInvocationIndex == 0u;
    if (leads) atomicExchange(states[group], AGGREGATE | 4u);
    for (uint at = group; at > 0u;) {
        if (leads) seen = atomicOr(states[at - 1u], 0u);
        barrier();
        uint state = seen;
        barrier();
        before += state & (AGGREGATE - 1u);
        if (state >= PREFIX) break;
        if (state != 0u) at--;
    }
    if (leads) atomicExchange(states[group], PREFIX | (before + 4u));
    prefixes[group] = before;
}
