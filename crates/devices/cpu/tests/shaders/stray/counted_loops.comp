// Loops that are checked once: they end at a buffer's end, one past it, wrap around, go backwards or never start.
// groups: 12 1 1
// buffer 0: @384
// buffer 1: 1..41
// buffer 2: i32 0 40 0 41 39 40 40 41 5 5 7 3 -2 3 -5 -1 0 20 0 21 10 14 2147483645 2147483647
// buffer 3: @160
#version 450
layout(local_size_x = 8) in;
layout(binding = 0) buffer Sums { uint sums[]; };
layout(binding = 1) readonly buffer Words { uint words[]; };
layout(binding = 2) readonly buffer Spans { ivec2 spans[]; };
layout(binding = 3) buffer Marks { uint marks[]; };

void main() {
    ivec2 span = spans[gl_WorkGroupID.x];
    uint sum = gl_LocalInvocationIndex, step = uint(span.y - span.x) << 28;
    for (int i = span.x; i < span.y; i++) sum = sum * 3u + words[i];
    for (uint i = span.x; i < uint(span.y); i++) sum = sum * 3u + words[2u * i] + words[2u * i + 1u];
    for (int i = span.x; i < span.y; i++) sum = sum * 3u + words[i - 1];
    for (int i = span.x; i < span.y; i++) sum = sum * 3u + words[i * -1 + 39];
    for (int i = span.x; i < span.y; i++) sum = sum * 3u + words[uint(i) * step + 4u];
    for (int i = span.x; i < span.y; i++) marks[i] = uint(i);
    sums[gl_GlobalInvocationID.x] = sum;
}
