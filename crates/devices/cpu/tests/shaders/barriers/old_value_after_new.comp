// A loop's next value is made long before the last use of its present one, with no barrier between the two.
// push: 5
// buffer 0: random*64
#version 450
layout(local_size_x = 64) in;
layout(push_constant) uniform Push { uint turns; };
layout(binding = 0) buffer Words { uint words[]; };
shared uint tile[64];

#define MIX x = (x ^ x >> 7) * 0x9e3779b1u + turn;

void main() {
    uint l = gl_LocalInvocationIndex, value = words[l], sum = 0;
    for (uint turn = 0; turn < turns; turn++) {
        uint next = value * value + 1u, x = next;
        MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX MIX
        tile[l] = x - value;
        barrier();
        sum += tile[63u - l];
        barrier();
        value = next;
    }
    words[l] = sum;
}
