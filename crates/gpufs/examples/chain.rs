//! A chain of kernels on a queue: which number below 100,000 has the longest Collatz sequence?
//!
//! `cargo run --example chain` serves itself, or uses the server that `GPUFS` names.

use std::error::Error;

use gpufs::{Batch, Device};
use naga::valid::{Capabilities, ValidationFlags, Validator};

const NUMBERS: u32 = 100_000;

const SOURCE: &str = "
struct Best { steps: atomic<u32>, number: atomic<u32> }

@group(0) @binding(0) var<storage, read_write> steps: array<u32>;
@group(0) @binding(1) var<storage, read_write> best: Best;

@compute @workgroup_size(64)
fn count(@builtin(global_invocation_id) id: vec3u) {
    var taken = 0u;
    for (var n = id.x; n > 1; taken++) {
        n = select(3 * n + 1, n / 2, n % 2 == 0);
    }
    steps[id.x] = taken;
}

@compute @workgroup_size(64)
fn longest(@builtin(global_invocation_id) id: vec3u) {
    atomicMax(&best.steps, steps[id.x]);
}

@compute @workgroup_size(64)
fn locate(@builtin(global_invocation_id) id: vec3u) {
    if steps[id.x] == atomicLoad(&best.steps) {
        atomicMax(&best.number, id.x);
    }
}";

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::open()?;
    let (steps, best) = (device.buffer::<u32>(NUMBERS as usize)?, device.buffer::<u32>(2)?);
    let answer = device.host_buffer::<u32>(2)?;

    let mut shader = device.shader(&compile(SOURCE)?)?;
    let (mut count, mut longest, mut locate) =
        (shader.kernel("count")?, shader.kernel("longest")?, shader.kernel("locate")?);
    count.bind("steps", &steps)?;
    longest.bind("steps", &steps)?.bind("best", &best)?;
    locate.bind("steps", &steps)?.bind("best", &best)?;

    // Each command sees what those before it wrote, and this process waits only once, at the end.
    let mut batch = Batch::new();
    for kernel in [&count, &longest, &locate] {
        batch.dispatch_items(kernel, [NUMBERS, 1, 1])?;
    }
    device.queue()?.run(batch.copy(&best, &answer)?)?;

    let answer = answer.to_vec()?;
    println!("{} takes {} steps", answer[1], answer[0]);
    Ok(())
}

/// gpufs takes SPIR-V, from any compiler.
fn compile(wgsl: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    use naga::back::spv::{Options, WriterFlags, write_vec};

    let module = naga::front::wgsl::parse_str(wgsl)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module)?;
    // The debug flag keeps the names that `bind` goes by.
    let options = Options { flags: WriterFlags::DEBUG, ..Options::default() };
    Ok(write_vec(&module, &info, &options, None)?.into_iter().flat_map(u32::to_le_bytes).collect())
}
