//! Dispatches that their program lets overlap.

use gpufs_device::Order::{self, Barrier, Overlap, Serial};

use super::cutting::pretend_it_took;
use super::*;
use crate::work::{Cursor, Hazards, Plan, Step};

fn ordered(order: Order, kernel: &Arc<dyn Kernel>, buffer: &Arc<dyn Memory>) -> Command {
    let Command::Dispatch(serial) = dispatch(kernel, &[buffer], &[1], ONE) else { unreachable!() };
    Command::Dispatch(Dispatch { order, ..serial })
}

/// A letter for each command, `|` for each barrier and `t` for each reading of the clock.
fn recorded(rig: &Rig, commands: &[Command]) -> String {
    let (gpu, account) = (rig.0.lazy_gpu.gpu().unwrap(), gpufs_device::Account::private());
    let steps = Plan::new(&gpu, account.meter(gpufs_device::Limit::Memory), commands, &mut Cursor::default()).1;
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
