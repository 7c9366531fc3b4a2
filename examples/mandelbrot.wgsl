// The Mandelbrot set, with smooth colours and four samples in each pixel.
//
//   gpufs run examples/mandelbrot.wgsl -o pixels=mandelbrot.png:1280x720
//   gpufs run examples/mandelbrot.wgsl -o pixels=whole.png:1280x720 --set x=-0.6 --set y=0 --set span=4.5

// The middle of the view, and its width.
override x: f32 = -0.7453;
override y: f32 = 0.1127;
override span: f32 = 0.012;
override turns: u32 = 1000;

// `gpufs run` fills in parameters of these names from the picture's size.
struct Picture {
    width: u32,
    height: u32,
}

@group(0) @binding(0) var<uniform> picture: Picture;
@group(0) @binding(1) var<storage, read_write> pixels: array<u32>;

fn colour(c: vec2f) -> vec3f {
    var z = c;
    var turn = 0u;
    while turn < turns && dot(z, z) < 256.0 {
        z = vec2f(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        turn++;
    }
    if turn == turns {
        return vec3f(0.0);
    }
    let escape = max(f32(turn) + 4.0 - log2(log2(dot(z, z))), 1.0);
    return 0.5 + 0.5 * cos(2.2 * log2(escape) + vec3f(4.3, 4.9, 5.4));
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= picture.width || id.y >= picture.height {
        return;
    }
    let size = vec2f(f32(picture.width), f32(picture.height));
    var sum = vec3f(0.0);
    for (var i = 0u; i < 4u; i++) {
        let point = vec2f(id.xy) + 0.25 + 0.5 * vec2f(f32(i % 2u), f32(i / 2u));
        sum += colour(vec2f(x, y) + (point - size / 2.0) * vec2f(span, -span) / size.x);
    }
    pixels[id.y * picture.width + id.x] = pack4x8unorm(vec4f(sum / 4.0, 1.0));
}
