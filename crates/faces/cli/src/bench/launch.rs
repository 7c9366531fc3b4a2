//! What it costs to launch a kernel that does nothing.

use std::time::Duration;

use anyhow::Result;
use gpufs_library::{Batch, Device};
use gpufs_spirv::edit::Editor;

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
    let mut module = Editor::new();
    let main = module.function(|_| ());
    module.set_entry(main, &[]);
    module.set_workgroup_size([1; 3]);
    module.to_bytes()
}
