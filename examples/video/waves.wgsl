// Video seen through water. An array of vec4 is RGBA pixels, whatever the format of the frames.
//
//   ffmpeg -i in.mp4 -f yuv4mpegpipe - | gpufs stream examples/video/waves.wgsl --set depth=12 | ffplay -

override depth = 6.0;

// `gpufs stream` fills in parameters of these names. With --out-size the picture is scaled too.
struct Frame { width: i32, height: i32, out_width: u32, out_height: u32, time: f32 }
var<immediate> now: Frame;

@group(0) @binding(0) var<storage, read> source: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> result: array<vec4f>;

@compute @workgroup_size(16, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= now.out_width || id.y >= now.out_height { return; }
    let size = vec2i(now.width, now.height);
    let centre = (vec2f(id.xy) + 0.5) * vec2f(size) / vec2f(vec2u(now.out_width, now.out_height));
    let at = clamp(vec2i(centre + depth * sin(centre.yx / 24 + 4 * now.time)), vec2i(0), size - 1);
    result[id.y * now.out_width + id.x] = source[at.y * now.width + at.x];
}
