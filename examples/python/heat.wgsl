// One step of heat spreading over a plate. The outermost cells are the halo, whose results are thrown away.

struct Plate { width: u32, height: u32, rate: f32 }

@group(0) @binding(0) var<storage> before: array<f32>;
@group(0) @binding(1) var<storage, read_write> after: array<f32>;
var<immediate> plate: Plate;

@compute @workgroup_size(64, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x == 0 || id.y == 0 || id.x == plate.width - 1 || id.y == plate.height - 1 {
        return;
    }
    let at = id.y * plate.width + id.x;
    let around = before[at - 1] + before[at + 1] + before[at - plate.width] + before[at + plate.width];
    after[at] = before[at] + plate.rate * (around - 4.0 * before[at]);
}
