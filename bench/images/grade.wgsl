// Grades a picture's colours through a 3-D table, with the sampler's trilinear filter.
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(1) var trilinear: sampler;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;
@group(0) @binding(3) var table: texture_3d<f32>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(result)) { return; }
    let colour = textureLoad(source, id.xy, 0);
    let size = vec3f(textureDimensions(table));
    let graded = textureSampleLevel(table, trilinear, (colour.rgb * (size - 1) + 0.5) / size, 0);
    textureStore(result, id.xy, vec4(graded.rgb, colour.a));
}
