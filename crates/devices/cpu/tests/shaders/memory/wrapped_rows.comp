// A stencil whose neighbours wrap around or are clamped, at widths that cut gangs, with a whole and a masked result.
// groups: 5 2 2
// push: i32 70 13 0 -9
// buffer 0: random*1900
// buffer 1: @7680
// buffer 2: @15360
#version 450
layout(local_size_x = 16, local_size_y = 8) in;
layout(push_constant) uniform Push { int width, height, zero, negative; };
layout(binding = 0) readonly buffer Words { uint words[]; };
layout(binding = 1) writeonly buffer Sums { uint sums[]; };
layout(binding = 2) writeonly buffer Pairs { uvec2 pairs[]; };

void main() {
    ivec3 at = ivec3(gl_GlobalInvocationID);
    if (at.x >= width || at.y >= height) return;
    uint sum = 0, x = uint(at.x), w = uint(width);
    for (int d = -1; d <= 1; d++) {
        uint row = (at.z * height + uint(at.y + height + d) % uint(height)) * w;
        sum = sum * 3u + words[row + (x + w + d) % w] + 5u * words[row + clamp(at.x + d, 0, width - 1)];
        sum += words[(at.x + 20 * d) % width + 20] + 7u * words[(x + 0xffffffe0u + d) % w] + words[(x + 50u * d) / w];
    }
    sum += words[x % uint(zero)] + words[at.x % negative] + words[min(x - 20u, w)] + words[max(at.x + 0x7fffffe0, zero) & 63];
    uint i = (at.z * height + at.y) * w + x;
    pairs[i] = uvec2(sum, i);
    if (at.y % 4 != 0 || sum % 3u != 0) sums[i] = sum;
}
