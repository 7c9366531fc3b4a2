// Makes one level of a mip chain from the level before.
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(result)) { return; }
    let at = 2 * id.xy;
    let sum = textureLoad(source, at, 0) + textureLoad(source, at + vec2(1, 0), 0)
        + textureLoad(source, at + vec2(0, 1), 0) + textureLoad(source, at + 1, 0);
    textureStore(result, id.xy, sum / 4);
}
