use std::thread;

use gpufs::Condition::AtLeast;
use gpufs::{Batch, Device, ErrorKind};

use crate::markers::is_readable;
use crate::support::*;

#[test]
fn every_type_can_be_shared_between_threads() {
    fn is_shareable<T: Send + Sync + 'static>() {}
    use gpufs::*;
    is_shareable::<(Device, Buffer<f32>, Marker, Watch, Shader, Kernel, Batch, Queue, Ticket, Error, Ring, Slice)>();
}

#[test]
fn unfinished_work_keeps_what_it_names() {
    let module = spirv("square");
    on_every_connection(|Way { device, .. }| {
        let (queue, gate, result) = (device.queue()?, device.marker()?, device.buffer::<u32>(4)?);
        let before = objects(device);
        let ticket = {
            let (mut square, numbers) = (kernel(device, &module), device.upload(&[2u32, 3, 4, 5])?);
            square.bind(0, &numbers)?;
            queue.submit(Batch::new().wait(&gate, AtLeast(1)).dispatch(&square, [1, 1, 1])?.copy(&numbers, &result)?)?
        };
        fails(queue.wait(ticket, MOMENT), ErrorKind::TimedOut, "");
        assert_eq!(objects(device), before + 2);
        gate.set(1)?;
        queue.wait(ticket, PATIENCE)?;
        assert_eq!((result.to_vec()?, objects(device)), (vec![4, 9, 16, 25], before));
        Ok(())
    });
}

#[test]
fn dropping_a_queue_ends_an_endless_run() {
    let module = spirv("spin");
    on_every_connection(|Way { device, .. }| {
        let (queue, mut spin, after) = (device.queue()?, kernel(device, &module), device.marker()?);
        spin.bind(0, &device.buffer::<u32>(1)?)?;
        queue.submit(Batch::new().dispatch(&spin, [1, 1, 1])?.set(&after, 1))?;
        until(|| device.info("running").unwrap().unwrap() == "1");
        drop(queue);
        fails(after.wait(AtLeast(1), PATIENCE), ErrorKind::Stopped, "deleted");
        Ok(())
    });
}

#[test]
fn the_death_of_the_server_ends_every_wait() -> Result {
    for index in 0..2 {
        let server = Server::start();
        let device = Device::connect(&server.addresses[index])?;
        let (queue, never) = (device.queue_with_capacity(4)?, device.marker()?);
        let (mut held, watch) = (Batch::new(), never.watch(AtLeast(1))?);
        let ticket = queue.submit(held.wait(&never, AtLeast(1)))?;
        let flood = || (0..100).try_for_each(|_| queue.submit(&held).map(drop));
        let waits: [&(dyn Fn() -> Result + Sync); 4] =
            [&|| never.wait(AtLeast(1), None), &|| queue.wait(ticket, None), &flood, &flood];
        thread::scope(|scope| {
            for wait in waits {
                scope.spawn(|| fails(wait(), ErrorKind::Disconnected, "server"));
            }
            assert!(!is_readable(&watch, MOMENT));
            drop(server);
        });
        assert!(is_readable(&watch, PATIENCE));
        fails(watch.result().unwrap(), ErrorKind::Disconnected, "server");
        fails(device.buffer::<u8>(1), ErrorKind::Disconnected, "server");
    }
    Ok(())
}
