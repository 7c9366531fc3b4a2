#version 450
layout(local_size_x = 4) in;
layout(binding = 0) uniform sampler2DArray combined;
layout(binding = 1) uniform texture2DArray plain;
layout(binding = 2) uniform sampler immutable;
layout(binding = 3) uniform usamplerBuffer offsets;
layout(binding = 4, r32ui) uniform uimageBuffer texels;
layout(binding = 5, rgba8) writeonly uniform image2D stored;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    vec3 at = vec3((texelFetch(offsets, i).x + 0.5) / 4, 0.25, 0);
    imageStore(texels, i, uvec4(packUnorm4x8(textureLod(combined, at, 0))));
    imageStore(stored, ivec2(i, 0), textureLod(sampler2DArray(plain, immutable), at, 0));
}
