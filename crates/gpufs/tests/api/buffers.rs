use gpufs::{Batch, BusAddress, Condition, Device, ErrorKind, Options};

use crate::support::*;

#[test]
fn buffers_keep_what_is_written() {
    on_every_connection(|Way { device, maps, .. }| {
        // More than one 9P message holds.
        let values: Vec<u32> = (0..400_000).collect();
        for (buffer, is_host) in [(device.buffer(400_002)?, false), (device.host_buffer(400_002)?, true)] {
            assert_eq!(buffer.mapped().is_some(), is_host && *maps);
            buffer.write(1, &values)?;
            assert!(buffer.to_vec()? == [&[0], &values[..], &[0]].concat());
            refused(buffer.write(3, &values), "3..400003");
            refused(buffer.read(usize::MAX, &mut [0; 2]), "does not lie within");
            refused(buffer.slice(..=usize::MAX), "does not lie within");
            buffer.write(400_002, &[])?;
        }
        for empty in [device.upload::<f64>(&[])?, device.host_buffer(0)?] {
            assert!(empty.is_empty() && empty.to_vec()?.is_empty());
            device.queue()?.run(Batch::new().fill(&empty, 1)?.copy(&empty, &empty)?)?;
        }
        fails(device.buffer::<u64>(usize::MAX), ErrorKind::Exhausted, "too many");
        fails(device.host_buffer::<u8>(usize::MAX / 2), ErrorKind::Exhausted, "");
        Ok(())
    });
}

/// These go by way of shared memory, in several parts.
#[test]
fn large_transfers_start_and_end_where_they_should() -> Result {
    let server = Server::start();
    let buffer = Device::connect(&server.addresses[0])?.buffer::<u8>(18 << 20)?;
    let (mut values, mut back) = (vec![0; (17 << 20) + 5], vec![1; (17 << 20) + 7]);
    fastrand::Rng::with_seed(1).fill(&mut values);
    buffer.write(3, &values)?;
    buffer.read(2, &mut back)?;
    assert!(back == [&[0], &values[..], &[0]].concat());
    // A window reads the file itself.
    let window = Device::connect(&server.addresses[0])?.window::<u8>(buffer.bus_address())?;
    assert!(window.to_vec()?[3..][..values.len()] == values);
    Ok(())
}

#[test]
fn mapped_elements_of_any_shape_are_the_buffers_bytes() -> Result {
    let device = embedded();
    let bytes = device.host_buffer::<u8>(48)?;
    bytes.write(0, &(0..48).collect::<Vec<_>>())?;
    let address = bytes.bus_address();
    assert_eq!(device.window::<[u8; 3]>(address)?.mapped().unwrap()[1].get(), [3, 4, 5]);
    assert_eq!(device.window::<[u16; 3]>(address)?.mapped().unwrap()[1].get(), [0x0706, 0x0908, 0x0b0a]);
    device.window::<u128>(address)?.mapped().unwrap()[1].set(1 << 120 | 2);
    device.window::<f32>(address)?.mapped().unwrap()[0].set(1.0);
    let after = bytes.to_vec()?;
    assert_eq!((&after[..5], after[15], after[16], after[31], after[32]), (&[0, 0, 0x80, 0x3f, 4][..], 15, 2, 1, 32));
    Ok(())
}

#[test]
fn a_window_is_the_same_memory_and_marker() {
    on_every_connection(|Way { device, other, .. }| {
        for buffer in [device.buffer::<u32>(128)?, device.host_buffer(128)?] {
            buffer.set_name("frame")?;
            let address = other.lookup("frame")?;
            assert_eq!((address, address.to_string().parse::<BusAddress>()?), (buffer.bus_address(), address));

            let window = other.window::<u32>(BusAddress::new(256, address.surface + 256, address.marker))?;
            window.write(1, &[7])?;
            other.queue()?.run(Batch::new().fill(window.slice(2..3)?, 8)?.set(&window.marker()?, 1))?;
            buffer.marker()?.wait(Condition::Equal(1), PATIENCE)?;
            assert_eq!(buffer.to_vec()?[64..68], [0, 7, 8, 0]);

            refused(window.share(&["1"]), "window");
            refused(other.window::<[u8; 3]>(address), "whole number");
            fails(device.buffer::<u8>(1)?.set_name("frame"), ErrorKind::AlreadyExists, "frame");
        }
        fails(other.lookup("frame"), ErrorKind::NotFound, "frame");
        fails(other.window::<u8>(BusAddress::new(4, 1 << 40, 1 << 41)), ErrorKind::NotFound, "0x10000000000");
        Ok(())
    });
}

#[test]
fn another_user_reaches_only_what_is_shared_until_it_is_evicted() -> Result {
    let server = Server::start();
    let (owner, guest) = (Device::connect(&server.addresses[0])?, Device::connect(&server.addresses[1])?);
    let mut buffer = owner.host_buffer::<u8>(4)?;
    buffer.set_name("frame")?;
    let name = format!("{}/frame", owner.info("user")?.unwrap());
    fails(guest.lookup(&name), ErrorKind::NotFound, "frame");

    buffer.share(&["none"])?;
    let window = guest.window::<u8>(guest.lookup(&name)?)?;
    window.write(0, &[1, 2])?;
    let old_marker = buffer.marker()?;
    buffer.evict()?;
    fails(window.write(0, &[3]), ErrorKind::Gone, "");
    fails(old_marker.wait(Condition::AtLeast(1), PATIENCE), ErrorKind::Gone, "");
    fails(guest.lookup(&name), ErrorKind::NotFound, "frame");

    assert_ne!(buffer.bus_address(), window.bus_address());
    owner.queue()?.run(Batch::new().set(&buffer.marker()?, 5))?;
    assert_eq!((buffer.to_vec()?, buffer.marker()?.get()?), (vec![1, 2, 0, 0], 5));
    Ok(())
}

#[test]
fn text_never_becomes_a_command() -> Result {
    let device = embedded();
    let buffer = device.buffer::<u8>(1)?;
    for text in ["a\nevict", "a b", ""] {
        refused(buffer.set_name(text), "not one word");
        refused(buffer.share(&[text]), "not one word");
        refused(device.lookup(text), "not one word");
    }
    refused("1 2".parse::<BusAddress>(), "SIZE 0xSURFACE 0xMARKER");
    Ok(())
}

#[test]
fn opening_says_what_is_wrong() {
    let (server, folder) = (Server::start(), tempfile::tempdir().unwrap());
    refused(Device::connect("udp!x"), "udp");
    fails(Device::connect(folder.path().join("none").to_str().unwrap()), ErrorKind::Disconnected, "gpufs serve");
    for options in [Options::new(), Options::new().connect(&server.addresses[0])] {
        fails(options.device("abacus").open(), ErrorKind::NotFound, "abacus");
    }
    let device = Options::new().device("cpu").threads(3).open().unwrap();
    assert_eq!((device.name(), device.info("threads").unwrap()), ("cpu", Some("3".into())));
    assert_eq!(device.info("thread").unwrap(), None);
    let remote = Device::connect(&server.addresses[1]).unwrap();
    let served = gpufs_wire::Capabilities { threads: Some(3), ..remote.capabilities().clone() };
    assert_eq!((device.capabilities(), served.binding_alignment), (&served, 8));
}
