//! How fast bytes move.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpufs_library::{Batch, Device};

use super::figure;
use super::timing::seconds;

pub fn measure(device: &Device, time: Duration, bytes: u64) -> Result<()> {
    let rate = |name, work: &mut dyn FnMut() -> gpufs_library::Result<()>| {
        figure(name, bytes as f64 / seconds(time, || Ok(work()?))? / 1e9, "GB/s")
    };
    let source: Vec<u64> = (0..bytes / 8).collect();
    let mut back = vec![0; source.len()];
    rate("memcpy", &mut || {
        black_box(&mut back).copy_from_slice(&source);
        Ok(())
    })?;

    let (host, own) = (device.host_buffer(source.len())?, device.buffer(source.len())?);
    for (buffer, write, read) in [(&host, "host_write", "host_read"), (&own, "device_write", "device_read")] {
        back.fill(0);
        rate(write, &mut || buffer.write(0, &source))?;
        rate(read, &mut || buffer.read(0, &mut back))?;
        ensure!(back == source, "a buffer did not give back what was written to it");
    }

    let queue = device.queue()?;
    for (from, to, name) in [(&host, &own, "copy_to_device"), (&own, &host, "copy_to_host")] {
        queue.run(Batch::new().fill(to, 0)?)?;
        rate(name, &mut || queue.run(Batch::new().copy(from, to)?))?;
    }
    host.read(0, &mut back)?;
    ensure!(back == source, "copies to the device and back changed the data");
    Ok(())
}
