#version 450
// Each texel of the result is what the sampler makes of the source at its centre.
layout(local_size_x = 4, local_size_y = 4) in;
layout(binding = 0) uniform sampler2D source;
layout(binding = 1, rgba8) writeonly uniform image2D result;

void main() {
    vec2 at = (vec2(gl_GlobalInvocationID.xy) + 0.5) / imageSize(result);
    if (at.x < 1 && at.y < 1) imageStore(result, ivec2(gl_GlobalInvocationID.xy), textureLod(source, at, 0));
}
