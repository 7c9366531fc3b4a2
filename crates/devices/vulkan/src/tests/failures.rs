//! Limits, a lack of memory, cancellation and a lost device.

use std::time::Instant;

use ash::vk;
use gpufs_device::{Error, Region};

use super::*;

#[test]
fn a_limit_is_named_and_the_commands_before_it_still_run() {
    let mut modest = adapter(Vec::new());
    modest.limits.max_storage_buffer_range = 1024;
    modest.limits.min_storage_buffer_offset_alignment = 256;
    modest.limits.max_compute_work_group_count[1] = 100;
    let rig = Rig::on(modest);
    let (add, data, large) = (rig.kernel(ADD), rig.holding(&[0; 4]), rig.holding(&[0; 257]));
    let counts = rig.holding(&[[0; 65].as_slice(), &[1, 101, 100]].concat());
    let askew = Dispatch {
        descriptors: Vec::new(),
        kernel: add.clone(),
        bindings: vec![part(&large, 64, 16)],
        bus: Default::default(),
        push: Vec::new(),
        groups: ONE,
        order: Default::default(),
    };
    let too_many = "1x101x100 workgroups, and the device's limit is 10000 in all";
    let faults = [
        (dispatch(&add, &[&large], &[1], ONE), "set 0 binding 0 (Data) has 1028 bytes, and the device's limit"),
        (Command::Dispatch(askew), "starts at offset 64, and the device needs a multiple of 256"),
        (dispatch(&add, &[&data], &[1], Groups::Indirect(part(&counts, 260, 12))), too_many),
    ];
    for (turn, (fault, cause)) in (1..).zip(faults) {
        fails_with(rig.run([dispatch(&add, &[&data], &[10], ONE), fault]), cause);
        assert_eq!(words(&data), [10 * turn; 4]);
    }
    // A queue must learn of it before it submits the next batch.
    fails_with(rig.0.submit(vec![dispatch(&add, &[&large], &[1], ONE)], &Cancel::new()), "has 1028 bytes");
}

#[test]
fn memory_that_runs_out_is_an_error_and_comes_back() {
    let mut small = adapter(Vec::new());
    small.memory.memory_heaps.iter_mut().for_each(|heap| heap.size = 24 << 20);
    let ann = Rig::on(small);
    let bob = Rig::sharing(ann.0.lazy_gpu.adapter.clone());
    let (hog, mut kept) = (ann.0.allocate(16 << 20).unwrap(), bob.holding(&[5]));
    assert!(matches!(bob.0.allocate(12 << 20), Err(Error::OutOfMemory(0xc0_0000))));
    assert!(matches!(bob.0.allocate(bob.adapter().max_buffer_bytes + 1), Err(Error::OutOfMemory(_))));
    fails_with(Arc::get_mut(&mut kept).unwrap().resize(12 << 20), "out of memory");
    assert_eq!(words(&kept), [5]);
    drop(hog);
    bob.0.allocate(12 << 20).unwrap();
}

#[test]
fn a_lost_device_is_opened_again_with_its_shaders_and_host_buffers() {
    let ann = Rig::new();
    let bob = Rig::sharing(ann.0.lazy_gpu.adapter.clone());
    let (add, mut doomed, bystander) = (ann.kernel(ADD), ann.holding(&[1; 4]), bob.holding(&[2]));
    let host = ann.0.import(Arc::new(Region::create(1 << 16).unwrap()), 16).unwrap().unwrap();
    ann.run([dispatch(&add, &[&host], &[3], ONE)]).unwrap();

    let lost = Arc::downgrade(&ann.0.lazy_gpu.gpu().unwrap().device);
    fails_with(lost.upgrade().unwrap().check::<()>("go on", Err(vk::Result::ERROR_DEVICE_LOST)), "the device was lost");
    fails_with(doomed.read(0, &mut [0]), "went when the device was lost");
    fails_with(ann.run([dispatch(&add, &[&doomed], &[1], ONE)]), "went when the device was lost");

    Arc::get_mut(&mut doomed).unwrap().resize(0).unwrap();
    Arc::get_mut(&mut doomed).unwrap().resize(16).unwrap();
    ann.run([dispatch(&add, &[&host], &[3], ONE), dispatch(&add, &[&doomed], &[4], ONE)]).unwrap();
    assert_eq!([words(&host), words(&doomed), words(&bystander)], [vec![6; 4], vec![4; 4], vec![2]]);
    assert!(lost.upgrade().is_none());
}

#[test]
fn a_cancelled_run_returns_at_once_and_keeps_what_it_uses_until_it_ends() {
    // Mesa 22's lavapipe ends each loop after 65,535 turns, so it takes many workgroups to wait for long.
    let source = "#extension GL_KHR_memory_scope_semantics : require
        layout(binding = 0) buffer Gate { uint open; uint started; };
        layout(binding = 1) buffer Data { uint done; };
        void main() { started = 1; memoryBarrier(); while (atomicLoad(open, gl_ScopeDevice, 0, 0) == 0) { done++; } }";
    let rig = Rig::new();
    let gate = rig.0.import(Arc::new(Region::create(1 << 16).unwrap()), 8).unwrap().unwrap();
    let (cancel, mut data) = (Cancel::new(), rig.holding(&[0]));
    let wait = dispatch(&rig.kernel(source), &[&gate, &data], &[], Groups::Direct([1024, 1, 1]));
    let batch = rig.0.submit(vec![wait], &cancel).unwrap();
    eventually(|| words(&gate)[1] == 1);
    cancel.cancel();
    let outcome = batch.wait();
    let is_free = Arc::get_mut(&mut data).is_some();
    let device = Arc::downgrade(&rig.0.lazy_gpu.gpu().unwrap().device);
    let refused = rig.0.submit(Vec::new(), &cancel).is_err();
    gate.write(0, &[1]).unwrap();
    assert!(matches!(outcome, Err(Error::Cancelled)) && is_free && refused);
    drop((rig, data, gate));
    eventually(|| device.upgrade().is_none());
}

fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(1));
    }
}
