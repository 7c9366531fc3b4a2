// Some fields of records with an odd length, or twice one, read and written. The words count up from 0.
// buffer 0: @256
// buffer 1: 0..960
// buffer 2: @3840
// expect 0: 0*64
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Wrong { uint wrong[]; };
layout(binding = 1) readonly buffer Words { uint words[]; };
layout(binding = 2) buffer Copies { uint copies[]; };

#define IS(field, n) (words[i * n + field] == i * n + field)
#define READ(n, a, b) if (words.length() > 63 * n + a && !(IS(a, n) && IS(b, n))) wrong[i] = n;
#define COPY(n) \
    for (uint k = 0; k < n; k++) copies[i * n + k] = i * n + k; \
    memoryBarrierBuffer(); barrier(); \
    for (uint k = 0; k < n; k++) if (copies[k * 64 + i] != k * 64 + i) wrong[i] = 100 + n; \
    memoryBarrierBuffer(); barrier();

void main() {
    uint i = gl_LocalInvocationIndex;
    if (words.length() > 1 && words[i * 7u] * 1000u + words[i * 7u + 5u] != i * 7007u + 5u) wrong[i] = 1;
    READ(3, 0, 2) READ(5, 1, 4) READ(6, 0, 3) READ(7, 1, 6) READ(9, 2, 7) READ(10, 0, 7) READ(11, 3, 5)
    COPY(3) COPY(5) COPY(6) COPY(7)
}
