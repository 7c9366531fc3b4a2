// Conjugate gradients for A x = b, where A is the five-point Laplacian on a square whose border is held at 0.
// An iteration is `multiply`, `choose_step`, `advance`, `judge` and `turn`.

override side: u32;

const LANES = 64u;
// Each invocation takes this many cells, so that there is less to add up across a workgroup.
const CELLS = 32u;

struct State { residual: f32, goal: f32, step: f32, keep: f32, iterations: u32 }

@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> r: array<f32>;
@group(0) @binding(2) var<storage, read_write> p: array<f32>;
@group(0) @binding(3) var<storage, read_write> q: array<f32>;
@group(0) @binding(4) var<storage, read_write> sums: array<f32>;
@group(0) @binding(5) var<storage, read_write> state: State;
// The workgroups of each later dispatch: first of those over the cells, then of those that add up `sums`.
@group(0) @binding(6) var<storage, read_write> counts: array<u32, 6>;

var<workgroup> parts: array<f32, LANES>;

// Only lane 0 gets the total.
fn add_up(lane: u32, part: f32) -> f32 {
    parts[lane] = part;
    workgroupBarrier();
    var total = 0.0;
    if lane == 0 {
        for (var other = 0u; other < LANES; other++) {
            total += parts[other];
        }
    }
    return total;
}

fn add_up_sums(lane: u32) -> f32 {
    var part = 0.0;
    for (var at = lane; at < arrayLength(&sums); at += LANES) {
        part += sums[at];
    }
    return add_up(lane, part);
}

fn first_cell(group: u32, lane: u32) -> u32 {
    return group * LANES * CELLS + lane;
}

fn end_of(group: u32) -> u32 {
    return min((group + 1) * LANES * CELLS, side * side);
}

@compute @workgroup_size(LANES)
fn multiply(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var part = 0.0;
    for (var at = first_cell(group.x, lane); at < end_of(group.x); at += LANES) {
        var product = 4.0 * p[at];
        if at % side != 0 { product -= p[at - 1]; }
        if at % side != side - 1 { product -= p[at + 1]; }
        if at >= side { product -= p[at - side]; }
        if at < side * side - side { product -= p[at + side]; }
        q[at] = product;
        part += p[at] * product;
    }
    let total = add_up(lane, part);
    if lane == 0 {
        sums[group.x] = total;
    }
}

@compute @workgroup_size(LANES)
fn choose_step(@builtin(local_invocation_index) lane: u32) {
    let total = add_up_sums(lane);
    if lane == 0 {
        state.step = state.residual / total;
    }
}

@compute @workgroup_size(LANES)
fn advance(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let step = state.step;
    var part = 0.0;
    for (var at = first_cell(group.x, lane); at < end_of(group.x); at += LANES) {
        x[at] += step * p[at];
        let left = r[at] - step * q[at];
        r[at] = left;
        part += left * left;
    }
    let total = add_up(lane, part);
    if lane == 0 {
        sums[group.x] = total;
    }
}

@compute @workgroup_size(LANES)
fn judge(@builtin(local_invocation_index) lane: u32) {
    let total = add_up_sums(lane);
    if lane == 0 {
        state.keep = total / state.residual;
        state.residual = total;
        state.iterations++;
        if total <= state.goal {
            counts[0] = 0;
            counts[3] = 0;
        }
    }
}

@compute @workgroup_size(LANES)
fn turn(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let keep = state.keep;
    for (var at = first_cell(group.x, lane); at < end_of(group.x); at += LANES) {
        p[at] = r[at] + keep * p[at];
    }
}
