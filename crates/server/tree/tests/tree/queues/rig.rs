//! What a client of queues holds.

use std::os::fd::OwnedFd;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use gpufs_shm::aql::{Condition, Operation, Packet, Producer};
use gpufs_shm::{Marker, WaitError};
use gpufs_wire::{Cancel, Sharing};

use crate::support::{BOTH, Shell, bytes, glsl};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(100);

pub const ONE: [u32; 3] = [1; 3];

/// Adds 1 to the word that the push constant picks.
pub static TALLY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "layout(binding = 0) buffer Data { uint v[]; };
        layout(push_constant) uniform Push { uint at; };
        void main() { atomicAdd(v[at], 1); }",
    )
});

/// Sets word 1, and runs until word 0 is set.
pub static SPIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "layout(binding = 0) coherent volatile buffer Data { uint v[]; };
        void main() { atomicExchange(v[1], 1); while (atomicAdd(v[0], 0) == 0) {} }",
    )
});

/// A resident buffer, with its marker mapped.
pub struct Buffer {
    shell: Shell,
    pub id: u32,
    pub size: u64,
    pub surface: u64,
    pub signal: u64,
    pub marker: Marker,
}

pub struct Kernel {
    pub id: u32,
    pub handle: u64,
    pub workgroup: [u16; 3],
}

pub struct Queue {
    shell: Shell,
    pub id: u32,
    pub producer: Producer,
}

pub fn deadline() -> Option<Instant> {
    Some(Instant::now() + PATIENCE)
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn ask(shell: &Shell, path: &str, command: &str) -> Vec<u64> {
    let ctl = shell.hold(path);
    ctl.say(command).unwrap();
    let number = |word: &str| word.strip_prefix("0x").map_or(word.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap();
    ctl.text().split_whitespace().map(number).collect()
}

pub fn descriptor(shell: &Shell, path: &str) -> OwnedFd {
    shell.node(path).unwrap().open(BOTH).unwrap().share(Sharing::Map).unwrap().unwrap().descriptors.remove(0)
}

pub fn nothing() -> Packet {
    Packet::new(Operation::BarrierAnd([0; 5]))
}

impl Buffer {
    pub fn new(shell: &Shell, kind: &str) -> Buffer {
        let id = ask(shell, "ctl", &format!("n b {kind}"))[0] as u32;
        let [surface, signal] = ask(shell, &format!("{id}/ctl"), "resident")[..] else { panic!("two addresses") };
        let marker =
            Marker::in_region(gpufs_shm::Region::from_fd(descriptor(shell, &format!("{id}/marker"))).unwrap().into())
                .unwrap();
        Buffer { shell: shell.clone(), id, size: shell.number(&format!("{id}/info"), "size"), surface, signal, marker }
    }

    pub fn holding(shell: &Shell, words: &[i32]) -> Buffer {
        let buffer = Buffer::new(shell, &format!("{} host", words.len() * 4));
        buffer.write(0, &bytes(words));
        buffer
    }

    pub fn signal(shell: &Shell, value: i64) -> Buffer {
        let buffer = Buffer::new(shell, "0");
        buffer.marker.store(value);
        buffer
    }

    pub fn kernargs(shell: &Shell, bindings: &[(u64, u64)], push: &[i32]) -> Buffer {
        let halves = bindings.iter().flat_map(|&(address, size)| [address, address >> 32, size, size >> 32]);
        Buffer::holding(shell, &halves.map(|half| half as i32).chain(push.iter().copied()).collect::<Vec<_>>())
    }

    pub fn whole(&self) -> (u64, u64) {
        (self.surface, self.size)
    }

    pub fn write(&self, offset: u64, data: &[u8]) {
        self.shell.hold(&format!("{}/buffer", self.id)).write(offset, data).unwrap();
    }

    pub fn words(&self) -> Vec<i32> {
        self.shell.words(&format!("{}/buffer", self.id))
    }

    pub fn wait_for(&self, value: i64) -> Result<i64, WaitError> {
        self.marker.wait(Condition::Eq, value, deadline(), &Cancel::new())
    }
}

impl Kernel {
    pub fn new(shell: &Shell, module: &[u8]) -> Kernel {
        let id = ask(shell, "ctl", "n s")[0] as u32;
        shell.put(&format!("{id}/shader"), module).unwrap();
        let handle = ask(shell, &format!("{id}/ctl"), "c\nkernel main")[0];
        let sizes = shell.value(&format!("{id}/info"), "workgroup_size");
        let workgroup = sizes.split(' ').map(|size| size.parse().unwrap()).collect::<Vec<_>>().try_into().unwrap();
        Kernel { id, handle, workgroup }
    }

    pub fn over(&self, grid: [u32; 3], kernarg: u64) -> Packet {
        Packet::new(Operation::dispatch(self.handle, kernarg, self.workgroup, grid))
    }
}

impl Queue {
    pub fn new(shell: &Shell, packets: u32) -> Queue {
        Queue::map(shell, ask(shell, "ctl", &format!("n q {packets}"))[0] as u32)
    }

    pub fn map(shell: &Shell, id: u32) -> Queue {
        Queue {
            shell: shell.clone(),
            id,
            producer: Producer::from_fd(descriptor(shell, &format!("{id}/queue"))).unwrap(),
        }
    }

    pub fn try_publish(&self, packets: &[Packet]) -> Result<(), WaitError> {
        self.producer.publish(&packets.iter().map(Packet::encode).collect::<Vec<_>>(), deadline(), &Cancel::new())
    }

    #[track_caller]
    pub fn publish(&self, packets: &[Packet]) {
        self.try_publish(packets).unwrap();
    }

    /// Publishes the packets, and waits until they have completed or the queue has stopped.
    pub fn try_run(&self, packets: &[Packet]) -> Result<(), WaitError> {
        let done = Buffer::signal(&self.shell, 1);
        let outcome = self
            .try_publish(&[packets, &[nothing().with_completion(done.signal)]].concat())
            .and_then(|()| done.wait_for(0).map(drop));
        self.shell.ok("ctl", &format!("d {}", done.id));
        outcome
    }

    #[track_caller]
    pub fn run(&self, packets: &[Packet]) {
        self.try_run(packets).unwrap();
    }

    #[track_caller]
    pub fn info(&self, key: &str) -> String {
        self.shell.value(&format!("{}/info", self.id), key)
    }

    #[track_caller]
    pub fn await_hold(&self) {
        eventually(|| self.shell.cat(&format!("{}/info", self.id)).contains("waiting_for"));
    }

    /// The queue has stopped, and a waiter was told the same reason as `info` gives.
    #[track_caller]
    pub fn assert_stopped<T: std::fmt::Debug>(&self, outcome: Result<T, WaitError>, part: &str) {
        assert_eq!(self.info("state"), "stopped", "{part}: {outcome:?}");
        let reason = self.info("reason");
        assert!(reason.contains(part), "expected {part:?} in {reason:?}");
        assert_eq!(outcome.unwrap_err(), WaitError::Failed(format!("queue {} stopped: {reason}", self.id)));
    }
}
