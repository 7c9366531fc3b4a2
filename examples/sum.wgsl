// Adds up an array.
//
//   gpufs run examples/sum.wgsl --set values=1,2,3,4 --print total

@group(0) @binding(0) var<storage> values: array<i32>;
@group(0) @binding(1) var<storage, read_write> total: atomic<i32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&values) {
        atomicAdd(&total, values[id.x]);
    }
}
