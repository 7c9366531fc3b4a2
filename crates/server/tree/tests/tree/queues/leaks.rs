//! What the process holds and does, which can be counted only where no other test runs.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use gpufs_shm::aql::{Operation, Packet};

use super::faults;
use super::rig::{Buffer, Kernel, ONE, Queue, TALLY, eventually};
use crate::support::{COUNT, Shell};

fn in_its_own_process(test: impl FnOnce()) {
    const ALONE: &str = "GPUFS_TEST_ALONE";
    if env::var_os(ALONE).is_some() {
        return test();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    let done = command.args(["--exact", thread::current().name().unwrap()]).env(ALONE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && report.contains("1 passed"), "{report}");
}

/// The `status` file of each queue's thread.
fn queue_threads() -> Vec<String> {
    let status = |task: std::io::Result<fs::DirEntry>| fs::read_to_string(task.ok()?.path().join("status")).ok();
    fs::read_dir("/proc/self/task").unwrap().filter_map(status).filter(|text| text.contains("gpufs-queue")).collect()
}

/// Queues' threads, descriptors, and mappings of shared memory.
fn held() -> [usize; 3] {
    let mappings = fs::read_to_string("/proc/self/maps").unwrap().matches("memfd:gpufs").count();
    [queue_threads().len(), fs::read_dir("/proc/self/fd").unwrap().count(), mappings]
}

/// A driver starts threads and opens files of its own at the first run.
fn warm_shell() -> Shell {
    let shell = Shell::ready(&COUNT, &[0]);
    shell.ok("1/ctl", "r main");
    shell
}

#[test]
fn deleted_objects_leave_nothing_behind() {
    in_its_own_process(|| {
        let shell = warm_shell();
        let (before, ctl) = (held(), shell.hold("ctl"));
        {
            let (kernel, data) = (Kernel::new(&shell, &TALLY), Buffer::holding(&shell, &[0]));
            let good = kernel.over(ONE, Buffer::kernargs(&shell, &[data.whole()], &[0]).surface);
            let [idle, failed, held] = [4; 3].map(|packets| Queue::new(&shell, packets));
            idle.run(&[good]);
            assert!(failed.try_run(&[good, kernel.over(ONE, 0)]).is_err());
            held.publish(&[good, Packet::new(Operation::BarrierAnd([Buffer::signal(&shell, 1).signal; 5])), good]);
            held.await_hold();
        }
        shell
            .ls("")
            .split(' ')
            .filter(|name| name.parse::<u32>().is_ok())
            .for_each(|id| ctl.say(&format!("d {id}")).unwrap());
        eventually(|| held() == before);
    });
}

#[test]
fn no_fault_leaves_anything_behind() {
    in_its_own_process(|| {
        let _driver = warm_shell();
        let before = held();
        faults::a_bad_packet_stops_its_own_queue();
        faults::a_failure_reaches_all_who_depend_on_the_queue();
        faults::an_endless_kernel_ends_with_its_queue_or_its_shader();
        faults::a_client_that_dies_holding_a_slot_stops_the_queue();
        faults::a_scribbled_ring_harms_nothing_else();
        eventually(|| held() == before);
    });
}

#[test]
fn an_idle_or_waiting_queue_is_never_woken() {
    in_its_own_process(|| {
        let shell = Shell::new();
        let [idle, waiting] = [4; 2].map(|packets| Queue::new(&shell, packets));
        idle.run(&[]);
        waiting.publish(&[Packet::new(Operation::BarrierOr([(); 5].map(|()| Buffer::signal(&shell, 1).signal)))]);
        waiting.await_hold();
        let activity = || {
            let is_telling = |line: &&str| line.starts_with("State:") || line.contains("ctxt_switches");
            queue_threads().concat().lines().filter(is_telling).collect::<String>()
        };
        eventually(|| {
            let before = activity();
            thread::sleep(Duration::from_millis(200));
            before.matches("sleeping").count() == 2 && activity() == before
        });
    });
}
