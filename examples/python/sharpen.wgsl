// An unsharp mask: a Gaussian blur along the rows, then down the columns, and the photo is pushed away from that.

override radius: i32;

struct Settings { width: i32, height: i32, amount: f32 }

@group(0) @binding(0) var<storage> photo: array<u32>;
@group(0) @binding(1) var<storage> weights: array<f32>;
@group(0) @binding(2) var<storage, read_write> rows: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> result: array<u32>;
@group(0) @binding(4) var<uniform> settings: Settings;

@compute @workgroup_size(32, 4)
fn along_rows(@builtin(global_invocation_id) id: vec3u) {
    let at = vec2i(id.xy);
    var sum = vec4f();
    for (var tap = -radius; tap <= radius; tap++) {
        let x = clamp(at.x + tap, 0, settings.width - 1);
        sum += weights[tap + radius] * unpack4x8unorm(photo[at.y * settings.width + x]);
    }
    rows[at.y * settings.width + at.x] = sum;
}

@compute @workgroup_size(32, 4)
fn down_columns(@builtin(global_invocation_id) id: vec3u) {
    let at = vec2i(id.xy);
    var blurred = vec4f();
    for (var tap = -radius; tap <= radius; tap++) {
        let y = clamp(at.y + tap, 0, settings.height - 1);
        blurred += weights[tap + radius] * rows[y * settings.width + at.x];
    }
    let colour = unpack4x8unorm(photo[at.y * settings.width + at.x]);
    result[at.y * settings.width + at.x] = pack4x8unorm(colour + settings.amount * (colour - blurred));
}
