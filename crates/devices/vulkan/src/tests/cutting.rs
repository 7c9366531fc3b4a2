//! Grids and batches that take several dispatches or submits.

use std::any::Any;

use gpufs_device::Error;

use super::*;
use crate::shader::VulkanKernel;
use crate::work::{Cursor, Plan};

pub fn pretend_it_took(kernel: &Arc<dyn Kernel>, groups: f64, milliseconds: u64) {
    let kernel: &VulkanKernel = (&**kernel as &dyn Any).downcast_ref().unwrap();
    kernel.timing.record(groups, Duration::from_millis(milliseconds));
}

/// Where each submit would end, if nothing were learnt in between.
fn cuts(rig: &Rig, commands: &[Command]) -> Vec<(usize, u32)> {
    let (gpu, mut next, mut cuts) = (rig.0.lazy_gpu.gpu().unwrap(), Cursor::default(), Vec::new());
    while next.command < commands.len() {
        assert!(
            Plan::new(&gpu, gpufs_device::Account::private().meter(gpufs_device::Limit::Memory), commands, &mut next)
                .2
                .is_none()
        );
        cuts.push((next.command, next.origin[0]));
    }
    cuts
}

#[test]
fn a_batch_is_cut_by_the_time_that_its_kernels_took() {
    let rig = Rig::new();
    let (add, data) = (rig.kernel(ADD), rig.holding(&[0; 4]));
    let batch = |count, groups| -> Vec<_> {
        (0..count).map(|_| dispatch(&add, &[&data], &[1], Groups::Direct([groups, 1, 1]))).collect()
    };
    assert_eq!(cuts(&rig, &batch(3, 10)), [(1, 0), (2, 0), (3, 0)]);
    pretend_it_took(&add, 10.0, 100);
    assert_eq!(cuts(&rig, &batch(5, 10)), [(2, 0), (4, 0), (5, 0)]);
    assert_eq!(cuts(&rig, &batch(3, 1)), [(2, 0), (3, 0)]);
    assert_eq!(cuts(&rig, &batch(2, 20)), [(1, 0), (2, 0)]);
    pretend_it_took(&add, 10.0, 0);
    assert_eq!(cuts(&rig, &batch(256, 10)), [(256, 0)]);
}

#[test]
fn a_long_dispatch_is_cut_too() {
    let rig = Rig::new();
    let source = ADD.replace("local_size_x = 4", "local_size_x = 1024");
    let (add, data) = (rig.kernel(&source), rig.0.allocate(4 * 1024 * 2500).unwrap());
    let batch = || [dispatch(&add, &[&data], &[3], Groups::Direct([2500, 1, 1]))];
    pretend_it_took(&add, 2500.0, 900);
    assert_eq!(cuts(&rig, &batch()), [(1, 0)]);
    pretend_it_took(&add, 2500.0, 9000);
    assert_eq!(cuts(&rig, &batch()), [(0, 1024), (0, 2048), (1, 0)]);
    assert_eq!(rig.run(batch()).unwrap().len(), 1);
    assert!(words(&data).iter().all(|&word| word == 3));
}

#[test]
fn batches_that_are_cut_still_run_in_order() {
    let source = ADD.replace(
        "v[gl_GlobalInvocationID.x] += gift",
        "v[gl_GlobalInvocationID.x] *= 3; v[gl_GlobalInvocationID.x] += gift",
    );
    for rig in Rig::both() {
        let (step, data) = (rig.kernel(&source), rig.holding(&[0; 4]));
        pretend_it_took(&step, 1.0, 200);
        let submit = |first: u32| {
            let batch = (first..first + 7).map(|gift| dispatch(&step, &[&data], &[gift], ONE));
            rig.0.submit(batch.collect(), &Cancel::new()).unwrap()
        };
        for batch in [0, 7, 14].map(submit) {
            assert!(batch.wait().unwrap().iter().all(|time| !time.is_zero()));
        }
        assert_eq!(words(&data), [(0..21u32).fold(0u32, |sum, gift| sum.wrapping_mul(3).wrapping_add(gift)); 4]);
    }
}

#[test]
fn a_cancelled_batch_starts_no_more() {
    let rig = Rig::new();
    let (add, data, cancel) = (rig.kernel(ADD), rig.holding(&[0; 4]), Cancel::new());
    let endless = Groups::Direct([1, u32::MAX, u32::MAX]);
    let batches = [endless, ONE].map(|groups| rig.0.submit(vec![dispatch(&add, &[&data], &[0], groups)], &cancel));
    cancel.cancel();
    assert!(batches.into_iter().all(|batch| matches!(batch.unwrap().wait(), Err(Error::Cancelled))));
    rig.run([dispatch(&add, &[&data], &[5], ONE)]).unwrap();
}

#[test]
fn a_grid_past_every_limit_sees_its_own_ids() {
    let source = "layout(local_size_x = 2, local_size_z = 3) in; layout(binding = 0) buffer Data { uint v[]; };
        void main() { uvec3 id = gl_GlobalInvocationID, n = gl_NumWorkGroups;
            atomicAdd(v[id.x + 10 * (id.y + 4 * id.z)], n.x + 10 * n.y + 100 * n.z + 1000 * gl_WorkGroupID.z); }";
    for (limits, target) in [([2, 3, 1], "vulkan1.0"), ([7, 7, 1], "vulkan1.2")] {
        let mut modest = adapter(Vec::new());
        modest.limits.max_compute_work_group_count = limits;
        let rig = Rig::on(modest);
        let (kernel, counts) = (rig.compile(&glsl_for(target, source)).unwrap(), rig.holding(&[5, 4, 2]));
        let indirect = (limits[0] == 7).then(|| (Groups::Indirect(whole(&counts)), [10, 4, 6]));
        for (groups, [width, _, depth]) in
            [(Groups::Direct([5, 4, 2]), [10, 4, 6]), (Groups::Items([9, 4, 5]), [9, 4, 5])].into_iter().chain(indirect)
        {
            let data = rig.holding(&[0; 280]);
            rig.run([dispatch(&kernel, &[&data], &[], groups)]).unwrap();
            let expected = |at: u32| if at % 10 < width && at / 40 < depth { 245 + at / 120 * 1000 } else { 0 };
            assert_eq!(words(&data), (0..280).map(expected).collect::<Vec<_>>());
        }
    }
}
