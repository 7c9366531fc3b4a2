// One pass of a separable binomial blur, nine texels wide.
@group(0) @binding(0) var source: texture_2d<f32>;
@group(0) @binding(2) var result: texture_storage_2d<rgba8unorm, write>;

const WEIGHTS = array(1.0, 8, 28, 56, 70, 56, 28, 8, 1);

fn blur(at: vec2i, step: vec2i) {
    let size = vec2i(textureDimensions(source));
    if any(at >= size) { return; }
    var sum = vec4f();
    for (var tap = 0; tap < 9; tap++) {
        sum += WEIGHTS[tap] / 256 * textureLoad(source, clamp(at + (tap - 4) * step, vec2(0), size - 1), 0);
    }
    textureStore(result, at, sum);
}

@compute @workgroup_size(8, 8)
fn across(@builtin(global_invocation_id) id: vec3u) { blur(vec2i(id.xy), vec2(1, 0)); }

@compute @workgroup_size(8, 8)
fn down(@builtin(global_invocation_id) id: vec3u) { blur(vec2i(id.xy), vec2(0, 1)); }
