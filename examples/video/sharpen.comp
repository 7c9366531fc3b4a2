#version 450
// Sharpens a picture or a video: each pixel moves away from the mean of the 3 x 3 around it.
//
//   gpufs run examples/video/sharpen.comp -i source=mandelbrot.png -o result=sharp.png
//   gpufs stream examples/video/sharpen.comp --set AMOUNT=2 -i in.y4m -o sharp.y4m

layout(local_size_x = 8, local_size_y = 8) in;

layout(constant_id = 0) const float AMOUNT = 1;

// With no format declared, they suit any picture and any video.
layout(binding = 0) uniform sampler2D source;
layout(binding = 1) writeonly uniform image2D result;

void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy), size = textureSize(source, 0);
    if (any(greaterThanEqual(at, size))) return;
    vec3 sum = vec3(0);
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) sum += texelFetch(source, clamp(at + ivec2(dx, dy), ivec2(0), size - 1), 0).rgb;
    vec4 pixel = texelFetch(source, at, 0);
    imageStore(result, at, vec4(pixel.rgb + AMOUNT * (pixel.rgb - sum / 9), pixel.a));
}
