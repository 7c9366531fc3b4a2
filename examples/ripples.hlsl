// Waves from a ring of sources, which add up to a pattern that never repeats.
//
//   gpufs run examples/ripples.hlsl -o pixels=ripples.png:640x640 -D SOURCES=5

#ifndef SOURCES
#define SOURCES 7
#endif

// `gpufs run` fills in parameters of these names from the picture's size.
cbuffer Picture : register(b0) { uint width, height; };
RWStructuredBuffer<float3> pixels : register(u0);

[numthreads(8, 8, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    if (id.x >= width || id.y >= height) return;
    float2 at = (id.xy + 0.5 - 0.5 * float2(width, height)) / width;
    float level = 0;
    for (int i = 0; i < SOURCES; i++) {
        float angle = radians(360.0 * i / SOURCES);
        level += cos(110 * distance(at, 0.9 * float2(sin(angle), cos(angle)))) / SOURCES;
    }
    pixels[id.y * width + id.x] = 0.5 + 0.5 * cos(2.6 * level + float3(3.4, 4.0, 4.7));
}
