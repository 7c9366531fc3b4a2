//! Buffers, staging, and memory that others share.

use gpufs_device::Region;
use gpufs_wire::Access;

use super::*;
use crate::memory::Staging;
use crate::work::Queues;

#[test]
fn a_buffer_behaves_as_a_vector_of_bytes() {
    for rig in Rig::both() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut memory, mut model) = (rig.0.allocate(0).unwrap(), Vec::new());
        for turn in 1..=200 {
            let offset = random.usize(..=model.len());
            let range = offset..random.usize(offset..=model.len());
            match random.u8(..3) {
                0 => {
                    let bits = random.u32(..22);
                    model.resize(random.usize(..=1 << bits), 0);
                    Arc::get_mut(&mut memory).unwrap().resize(model.len() as u64).unwrap();
                }
                1 => {
                    memory.zero(offset as u64, range.len() as u64).unwrap();
                    model[range].fill(0);
                }
                _ => {
                    model[range.clone()].fill(turn);
                    memory.write(offset as u64, &model[range]).unwrap();
                }
            }
            assert!(contents(&memory) == model, "turn {turn}");
        }
    }
}

#[test]
fn a_transfer_over_many_stages_and_threads_keeps_its_order() {
    let rig = Rig::on(adapter(vec![Shortcut::Mapping]));
    let mut data = vec![0; (17 << 20) + 5];
    (0..).zip(data.chunks_mut(1021)).for_each(|(index, piece): (u32, _)| piece.fill((index % 251) as u8));
    let memory = rig.0.allocate(data.len() as u64 + 3).unwrap();
    memory.write(3, &data).unwrap();
    assert!(contents(&memory) == [&[0; 3], &data[..]].concat());
}

#[test]
fn a_small_transfer_takes_the_copy_engine_only_while_some_user_computes() {
    let ann = Rig::new();
    let bob = Rig::sharing(ann.0.lazy_gpu.adapter.clone());
    // lavapipe has no copy engine, so queues that get no work stand in.
    let gpu = ann.0.lazy_gpu.gpu().unwrap();
    let engine = Arc::new(Queues::new(&gpu.device, ann.adapter().compute));
    let staging = Staging::new(&gpu.compute, &engine);
    let takes_engine = || [1 << 10, 1 << 20].map(|len| Arc::ptr_eq(staging.queues(len), &engine));
    let add = dispatch(&bob.kernel(ADD), &[&bob.holding(&[0; 4])], &[1], ONE);
    let batch = bob.0.submit(vec![add], &Cancel::new()).unwrap();
    assert_eq!(takes_engine(), [true, true]);
    batch.wait().unwrap();
    assert_eq!(takes_engine(), [false, true]);
}

#[test]
fn small_buffers_share_an_allocation_and_start_as_zeroes() {
    for rig in Rig::both() {
        drop(rig.holding(&[7; 16]));
        let device = rig.0.lazy_gpu.gpu().unwrap().device.clone();
        let allocations = || device.allocations.load(std::sync::atomic::Ordering::Relaxed);
        assert_eq!(words(&rig.0.allocate(64).unwrap()), [0; 16]);
        let before = allocations();
        let buffers: Vec<_> = (0..100).map(|index| rig.holding(&[index; 16])).collect();
        (0..).zip(&buffers).for_each(|(index, buffer)| assert_eq!(words(buffer), [index; 16]));
        assert_eq!(allocations(), before);
    }
}

#[test]
fn a_shader_works_on_a_region_in_place() {
    let [rig, plain] = Rig::both();
    let region = Arc::new(Region::create(1 << 16).unwrap());
    let memory = rig.0.import(region.clone(), 16).unwrap().expect("the driver imports memfds");
    rig.run([dispatch(&rig.kernel(ADD), &[&memory], &[9], ONE)]).unwrap();
    let first: &std::sync::atomic::AtomicU64 = region.first().unwrap();
    assert_eq!(first.load(std::sync::atomic::Ordering::Relaxed), 9 << 32 | 9);
    assert!(plain.0.import(region, 16).unwrap().is_none());
}

#[test]
fn another_device_reaches_the_same_memory_and_no_neighbour() {
    for len in [4, 1 << 19] {
        let ([owner, plain], guest) = (Rig::both(), Rig::new());
        let (lent, neighbour) = (owner.holding(&vec![1; len]), owner.holding(&vec![5; len]));
        let window = guest.0.reach(&lent).unwrap().expect("the driver shares opaque descriptors");
        guest.run([dispatch(&guest.kernel(ADD), &[&window], &[10], ONE)]).unwrap();
        owner.run([dispatch(&owner.kernel(ADD), &[&lent], &[100], ONE)]).unwrap();
        assert_eq!([&lent, &window, &neighbour].map(|memory| words(memory)[3]), [111, 111, 5]);

        assert!(lent.export().unwrap().unwrap().allocation_bytes < 2 * lent.len() + (1 << 17));
        assert!(Arc::ptr_eq(&owner.0.reach(&lent).unwrap().unwrap(), &lent));
        assert!(plain.0.reach(&lent).unwrap().is_none() && plain.holding(&[1]).export().unwrap().is_none());
        fails_with(guest.run([Command::Fill { to: whole(&lent), word: 0 }]), "belongs to another device");
        drop((owner, lent));
        assert_eq!(words(&window)[3], 111);
    }
}

#[test]
fn info_says_what_an_import_really_did() {
    let said = |adapter| crate::Vulkan::of(vec![adapter])[0].info.host_buffers;
    let mut refusing = adapter(Vec::new());
    // It still offers imports, and no type of its memory takes one.
    refusing
        .memory
        .memory_types
        .iter_mut()
        .for_each(|ty| ty.property_flags = ash::vk::MemoryPropertyFlags::DEVICE_LOCAL);
    assert!(refusing.import_alignment.is_some());
    assert_eq!([adapter(Vec::new()), refusing].map(said), [Access::Imported, Access::Staged]);
}
