//! What it costs to launch a kernel that does nothing.

use std::time::Duration;

use anyhow::Result;
use gpufs::{Batch, Device};
use spirv::{AddressingModel, Capability, ExecutionMode, ExecutionModel, MemoryModel, Op};

use super::figure;
use super::timing::seconds;

const BATCH_PACKETS: u32 = 1000;

pub fn measure(device: &Device, time: Duration) -> Result<()> {
    let (kernel, queue) = (device.shader(&empty_module())?.kernel("main")?, device.queue()?);
    let mut batch = Batch::new();
    let mut launch = |count: u32| {
        seconds(time, || {
            batch.clear();
            (0..count).try_for_each(|_| batch.dispatch(&kernel, [1, 1, 1]).map(drop))?;
            Ok(queue.run(&batch)?)
        })
    };
    figure("round_trip", launch(1)? * 1e6, "us")?;
    figure("batched", f64::from(BATCH_PACKETS) / launch(BATCH_PACKETS)? / 1e6, "Mpackets/s")
}

/// `void main() {}`, with a workgroup of one.
fn empty_module() -> Vec<u8> {
    const VERSION_1_0: u32 = 0x1_0000;
    let [main, void, signature, label, bound] = [1, 2, 3, 4, 5];
    let instructions: [(Op, &[u32]); 10] = [
        (Op::Capability, &[Capability::Shader as u32]),
        (Op::MemoryModel, &[AddressingModel::Logical as u32, MemoryModel::GLSL450 as u32]),
        (Op::EntryPoint, &[ExecutionModel::GLCompute as u32, main, u32::from_le_bytes(*b"main"), 0]),
        (Op::ExecutionMode, &[main, ExecutionMode::LocalSize as u32, 1, 1, 1]),
        (Op::TypeVoid, &[void]),
        (Op::TypeFunction, &[signature, void]),
        (Op::Function, &[void, main, 0, signature]),
        (Op::Label, &[label]),
        (Op::Return, &[]),
        (Op::FunctionEnd, &[]),
    ];
    let mut words = vec![spirv::MAGIC_NUMBER, VERSION_1_0, 0, bound, 0];
    for (op, operands) in instructions {
        words.push((operands.len() as u32 + 1) << 16 | op as u32);
        words.extend(operands);
    }
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
