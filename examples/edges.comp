#version 450
// Makes a picture's edges glow, with Sobel's filter on each channel.
//
//   gpufs run examples/edges.comp -i source=mandelbrot.png -o result=edges.png

layout(local_size_x = 8, local_size_y = 8) in;

layout(constant_id = 0) const float GAIN = 0.75;

// `gpufs run` fills in parameters of these names from the picture's size.
layout(push_constant) uniform Picture { int width, height; };

layout(binding = 0) readonly buffer Source { vec4 source[]; };
layout(binding = 1) writeonly buffer Result { vec4 result[]; };

vec3 near(int dx, int dy) {
    ivec2 at = clamp(ivec2(gl_GlobalInvocationID.xy) + ivec2(dx, dy), ivec2(0), ivec2(width, height) - 1);
    return source[at.y * width + at.x].rgb;
}

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    if (at.x >= width || at.y >= height) return;
    vec3 across = near(1, -1) + 2 * near(1, 0) + near(1, 1) - near(-1, -1) - 2 * near(-1, 0) - near(-1, 1);
    vec3 down = near(-1, 1) + 2 * near(0, 1) + near(1, 1) - near(-1, -1) - 2 * near(0, -1) - near(1, -1);
    result[at.y * width + at.x] = vec4(GAIN * sqrt(across * across + down * down), 1);
}
