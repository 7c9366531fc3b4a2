// Scales a picture, with the sampler's bilinear filter.
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var bilinear: sampler;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = textureDimensions(result);
    if any(id.xy >= size) { return; }
    textureStore(result, id.xy, textureSampleLevel(source, bilinear, (vec2f(id.xy) + 0.5) / vec2f(size), 0));
}
