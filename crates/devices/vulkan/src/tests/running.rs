//! Batches.

use super::*;

#[test]
fn each_command_sees_what_those_before_it_wrote() {
    for rig in Rig::both() {
        let (add, a, b, counts) = (rig.kernel(ADD), rig.holding(&[0; 8]), rig.holding(&[0; 8]), rig.holding(&[0; 4]));
        let mut batch = vec![Command::Fill { to: whole(&a), word: 1 }];
        batch.extend((0..300).map(|_| dispatch(&add, &[&a], &[1], Groups::Direct([2, 1, 1]))));
        batch.extend([
            Command::Copy { from: whole(&a), to: whole(&b) },
            Command::Fill { to: whole(&a), word: 7 },
            dispatch(&add, &[&counts], &[1], ONE),
            dispatch(&add, &[&b], &[1000], Groups::Indirect(part(&counts, 4, 12))),
            Command::Fill { to: whole(&counts), word: 0 },
            dispatch(&add, &[&b], &[1], Groups::Indirect(whole(&counts))),
            dispatch(&add, &[&a], &[1], Groups::Direct([1, 0, 1])),
        ]);
        let times = rig.run(batch).unwrap();
        assert_eq!((words(&a), words(&b)), (vec![7; 8], [[1301; 4], [301; 4]].concat()));
        assert!(times.len() == 308 && !times[1].is_zero() && times[307].is_zero());
    }
}

#[test]
fn one_threads_batches_run_in_order() {
    for rig in Rig::both() {
        let (add, data) = (rig.kernel(ADD), rig.holding(&[0; 4]));
        let submit = |gift| rig.0.submit(vec![dispatch(&add, &[&data], &[gift], ONE)], &Cancel::new()).unwrap();
        (1..=20).map(submit).collect::<Vec<_>>().into_iter().for_each(|batch| drop(batch.wait().unwrap()));
        assert_eq!(words(&data), [210; 4]);
    }
}

#[test]
fn more_changes_of_kernel_than_the_clock_has_ticks_are_still_timed() {
    let rig = Rig::new();
    let (kernels, data) = ([ADD; 2].map(|source| rig.kernel(source)), rig.holding(&[0; 4]));
    let times = rig.run((0..400).map(|turn| dispatch(&kernels[turn % 2], &[&data], &[1], ONE))).unwrap();
    assert_eq!((words(&data), times.len()), (vec![400; 4], 400));
    assert!(!times[399].is_zero());
}

#[test]
fn an_overlapping_copy_is_right_where_it_does_not_overlap() {
    for rig in Rig::both() {
        let [up, down] = [(); 2].map(|()| rig.holding(&[0, 1, 2, 3, 4, 5]));
        let copy = |memory, from, to| Command::Copy { from: part(memory, from, 16), to: part(memory, to, 16) };
        rig.run([copy(&up, 0, 8), copy(&down, 8, 0), copy(&up, 4, 4)]).unwrap();
        assert_eq!((&words(&up)[4..], &words(&down)[..2]), (&[2, 3][..], &[2, 3][..]));
    }
}

#[test]
fn items_beyond_the_grid_do_not_run() {
    let by_id = "void main() { uvec3 id = gl_GlobalInvocationID; atomicAdd(v[0], 1); atomicMax(v[1], id.x + 10 * id.y + 100 * id.z); }";
    let blind = "void main() { atomicAdd(v[0], 1); v[1] = 124; }";
    let head = "layout(local_size_x = 4, local_size_y = 2, local_size_z = 3) in; layout(set = 1, binding = 7) buffer Data { uint v[]; };";
    for rig in Rig::both() {
        for (target, body) in [("vulkan1.0", by_id), ("vulkan1.2", by_id), ("vulkan1.0", blind), ("vulkan1.2", blind)] {
            let kernel = rig.compile(&glsl_for(target, &format!("{head}{body}"))).unwrap();
            let data = rig.holding(&[0; 2]);
            rig.run((0..70).map(|_| dispatch(&kernel, &[&data], &[], Groups::Items([5, 3, 2])))).unwrap();
            assert_eq!(words(&data), [70 * 30, 124]);
        }
        let meets = rig.kernel("layout(local_size_x = 4) in; void main() { barrier(); }");
        rig.run([dispatch(&meets, &[], &[], Groups::Items([8, 1, 1]))]).unwrap();
        fails_with(rig.run([dispatch(&meets, &[], &[], Groups::Items([7, 1, 1]))]), "with barriers");
    }
}

#[test]
fn empty_and_short_bindings_are_safe() {
    let source = "layout(binding = 0) buffer A { uint a[]; }; layout(binding = 1) buffer B { uint b[]; };
        layout(binding = 2) uniform U { uint u; }; layout(push_constant) uniform Push { uint far; uint unset; };
        void main() { a[far] = 1; b[0] = a.length(); b[1] = b.length(); b[2] = u + unset; }";
    for rig in Rig::both() {
        let (empty, out, wide) = (rig.holding(&[]), rig.holding(&[9; 3]), rig.holding(&[6; 1 << 16]));
        rig.run([dispatch(&rig.kernel(source), &[&empty, &out, &wide], &[1 << 20], ONE)]).unwrap();
        assert_eq!(words(&out), [0, 3, 6]);
    }
}
