//! What matters only with a GPU's memory.

use gpufs::{Device, Options};

use crate::support::*;

#[test]
fn large_reads_and_writes_cross_a_socket_whole() -> Result {
    let server = Server::of("vulkan");
    let values: Vec<u32> = (0..5_000_001).collect();
    for address in &server.addresses {
        let device = Device::connect(address)?;
        let buffer = device.buffer(values.len() + 2)?;
        buffer.write(1, &values)?;
        assert!(buffer.to_vec()? == [&[0], &values[..], &[0]].concat());
        let mut middle = [0];
        buffer.read(3_000_001, &mut middle)?;
        assert_eq!(middle, [3_000_000]);
    }
    until(|| objects(&Device::connect(&server.addresses[0]).unwrap()) == 0);
    Ok(())
}

#[test]
fn only_device_memory_is_exported_and_only_on_this_machine() -> Result {
    let server = Server::of("vulkan");
    for device in [Options::new().device("vulkan").open()?, Device::connect(&server.addresses[0])?] {
        let buffer = device.upload(&[3u32; 1000])?;
        let export = buffer.export()?.expect("lavapipe exports its memory");
        assert!(export.offset == 0 && export.allocation_size >= 4000);
        assert_eq!(buffer.to_vec()?, [3; 1000]);
        assert!(device.host_buffer::<u32>(1)?.export()?.is_none());
    }
    for device in [embedded(), Device::connect(&server.addresses[1])?] {
        assert!(device.buffer::<u32>(1)?.export()?.is_none());
    }
    Ok(())
}
