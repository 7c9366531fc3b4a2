#version 450
// A capture card's limited-range BT.709 UYVY to RGBA, two pixels to an invocation, written for speed on a CPU.
//
//   gpufs stream examples/video/uyvy_to_rgba.comp --size 3840x2160 --format uyvy422 --out-format rgba <in >out
//
// Levels are never scaled to 1 and back, and each stays at its byte's place in the word, which spares the shifts.

layout(local_size_x = 256) in;

layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) writeonly buffer Result { uvec2 result[]; };

const vec3 PLACE = vec3(1, 1 << 8, 1 << 16);
// What one level of Y, U and V adds to red, green and blue. The bias has their offsets, and a half for rounding.
const vec3 Y = 1.164384 * PLACE, U = vec3(0, -0.213249, 2.112402) * PLACE, V = vec3(1.792741, -0.532909, 0) * PLACE;
const vec3 BIAS = 0.5 * PLACE - 16 * Y - 128 * (U + V);

uint pixel(vec3 rgb) {
    ivec3 c = ivec3(clamp(rgb, vec3(0), 255 * PLACE));
    return 0xff000000u | uint(c.r | c.g & 0xff00 | c.b & 0xff0000);
}

void main() {
    uint pair = gl_GlobalInvocationID.x;
    if (pair >= result.length()) return;
    uint word = source[pair];
    float u = int(word & 0xff), first = int(word & 0xff00), v = int(word & 0xff0000), second = int(word >> 24);
    vec3 chroma = vec3(fma(v, V.r / 65536, BIAS.r), fma(u, U.g, fma(v, V.g / 65536, BIAS.g)), fma(u, U.b, BIAS.b));
    result[pair] = uvec2(pixel(fma(vec3(first), Y / 256, chroma)), pixel(fma(vec3(second), Y, chroma)));
}
