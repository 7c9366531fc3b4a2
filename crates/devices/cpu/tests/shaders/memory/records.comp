// Each invocation walks a row of its own and moves structs by index; some rows and structs run past the buffer's end.
// push: 21 37
// buffer 0: 0*96
// buffer 1: random*1999
// buffer 2: random*283
// buffer 3: 0*381
// buffer 4: 0*1993
#version 450
layout(local_size_x = 96) in;
struct Record { uint a, b, c; };
layout(binding = 0) buffer Sums { uint sums[]; };
layout(binding = 1) readonly buffer Rows { uint rows[]; };
layout(binding = 2) readonly buffer Records { Record records[]; };
layout(binding = 3) writeonly buffer Moved { uvec4 moved[]; };
layout(binding = 4) writeonly buffer Copies { uint copies[]; };
layout(push_constant) uniform Push { uint len, step; };

void main() {
    uint i = gl_LocalInvocationIndex, sum = 0u;
    if (i % 11u == 3u) return;
    for (uint k = 0u; k < len; k++) sum = sum * 31u + rows[i * len + k];
    for (int k = -3; k < int(len); k++) sum = sum * 31u + rows[i * len + uint(k)];
    for (uint k = 0u; k < len; k++) copies[i * len + k] = sum + k;
    Record record = records[i * step % 96u];
    moved[i * step % 96u] = uvec4(record.c, record.a, sum, record.b);
    sums[i] = sum;
}
