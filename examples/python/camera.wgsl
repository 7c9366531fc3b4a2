// A camera's UYVY, which has two pixels in a word, as RGBA. The colours are BT.709's.

@group(0) @binding(0) var<storage> uyvy: array<u32>;
@group(0) @binding(1) var<storage, read_write> rgba: array<vec2u>;

fn pixel(luma: f32, chroma: vec2f) -> u32 {
    let grey = (luma * 255.0 - 16.0) / 219.0;
    let c = (chroma * 255.0 - 128.0) / 224.0;
    return pack4x8unorm(vec4f(grey + vec3f(1.5748 * c.y, -0.1873 * c.x - 0.4681 * c.y, 1.8556 * c.x), 1.0));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pair = unpack4x8unorm(uyvy[id.x]);
    rgba[id.x] = vec2u(pixel(pair.y, pair.xz), pixel(pair.w, pair.xz));
}
