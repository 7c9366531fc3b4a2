//! Dispatches that their program lets overlap.

use gpufs_device::Order::{self, Barrier, Overlap, Serial};

use super::cutting::pretend_it_took;
use super::*;
use crate::work::{Cursor, Hazards, Plan, Signature, Step};

fn ordered(order: Order, kernel: &Arc<dyn Kernel>, buffer: &Arc<dyn Memory>) -> Command {
    let Command::Dispatch(serial) = dispatch(kernel, &[buffer], &[1], ONE) else { unreachable!() };
    Command::Dispatch(Dispatch { order, ..serial })
}

fn steps(rig: &Rig, commands: &[Command]) -> Vec<Step> {
    let (gpu, account) = (rig.0.lazy_gpu.gpu().unwrap(), gpufs_device::Account::private());
    Plan::new(&gpu, account.meter(gpufs_device::Limit::Memory), commands, &mut Cursor::default()).1
}

/// A letter for each command, `|` for each barrier and `t` for each reading of the clock.
fn recorded(rig: &Rig, commands: &[Command]) -> String {
    let steps = steps(rig, commands);
    let mut hazards = Hazards::default();
    let letters = steps.iter().flat_map(|step| {
        let letter = match step {
            Step::Tick => 't',
            Step::Dispatch(_) => 'd',
            _ => 'f',
        };
        hazards.needs_barrier(step).then_some('|').into_iter().chain([letter])
    });
    letters.collect()
}

#[test]
fn a_dispatch_overlaps_only_those_since_the_last_barrier() {
    let rig = Rig::new();
    let (add, a, b) = (rig.kernel(ADD), rig.holding(&[0; 4]), rig.holding(&[0; 4]));
    pretend_it_took(&add, 1.0, 0);
    let on = |order, buffer| ordered(order, &add, buffer);
    assert_eq!(recorded(&rig, &[on(Serial, &a), on(Serial, &a), on(Serial, &b)]), "td|ddt");
    assert_eq!(recorded(&rig, &[on(Barrier, &a), on(Overlap, &a), on(Overlap, &b), on(Barrier, &b)]), "tddd|dt");
    // The second needs no barrier for itself, but the third still needs the program's.
    assert_eq!(recorded(&rig, &[on(Barrier, &a), on(Barrier, &b), on(Overlap, &a)]), "tdd|dt");
    let fill = Command::Fill { to: whole(&b), word: 0 };
    assert_eq!(recorded(&rig, &[on(Barrier, &a), fill, on(Overlap, &b)]), "tdf|dt");
}

#[test]
fn only_long_dispatches_are_timed_by_themselves() {
    let rig = Rig::new();
    let ([short, other, long], data) = ([(); 3].map(|()| rig.kernel(ADD)), rig.holding(&[0; 4]));
    [(&short, 1), (&other, 1), (&long, 10)].into_iter().for_each(|(kernel, ms)| pretend_it_took(kernel, 1.0, ms));
    let all = |order| [&short, &other, &long, &short].map(|kernel| ordered(order, kernel, &data));
    assert_eq!(recorded(&rig, &all(Overlap)), "tddtdtdt");
    assert_eq!(recorded(&rig, &all(Serial)), "tdt|dt|dt|dt");
    assert_eq!(rig.run(all(Barrier)).unwrap().len(), 4);
    assert_eq!(words(&data)[0], 4);
}

#[test]
fn a_command_buffer_is_used_again_only_for_the_same_work() {
    let rig = Rig::new();
    let (add, a, b) = (rig.kernel(ADD), rig.holding(&[0; 4]), rig.holding(&[0; 4]));
    let changed = |change: &dyn Fn(&mut Dispatch)| {
        let mut commands = [ordered(Barrier, &add, &a)];
        let [Command::Dispatch(dispatch)] = &mut commands else { unreachable!() };
        change(dispatch);
        commands
    };
    // Mesa 22's lavapipe gives each dispatch a note of its own, so it records all anew.
    let takes_notes = (&*add as &dyn std::any::Any).downcast_ref::<crate::shader::VulkanKernel>().unwrap().tests_loops;
    let first = steps(&rig, &changed(&|_| ()));
    let is_same =
        |change: &dyn Fn(&mut Dispatch)| Signature::of(&steps(&rig, &changed(change))) == Signature::of(&first);
    assert!(takes_notes || is_same(&|_| ()));
    assert!(!is_same(&|it| it.push[0] = 2) && !is_same(&|it| it.groups = Groups::Direct([2, 1, 1])));
    assert!(!is_same(&|it| it.bindings[0] = whole(&b)) && !is_same(&|it| it.bindings[0].len = 4));
    assert!(!is_same(&|it| it.order = Overlap) && !is_same(&|it| it.order = Serial));

    // New buffers may lie where freed ones did.
    for round in 1..20 {
        let (fresh, amount) = (rig.holding(&[round; 4]), round as u8 % 2 + 1);
        (0..3)
            .for_each(|_| _ = rig.run(changed(&|it| (it.bindings[0], it.push[0]) = (whole(&fresh), amount))).unwrap());
        assert_eq!(words(&fresh)[0], round + 3 * u32::from(amount));
    }
}
