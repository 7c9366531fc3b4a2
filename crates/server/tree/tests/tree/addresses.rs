//! Buffer device addresses. They reach the same from `r` and from a packet.

use std::sync::{Arc, LazyLock};

use gpufs_device::{Account, BuildRequest, Cancel, Capabilities, Command, Compiled, Context, Device, Memory, Region};
use gpufs_device::{Residents, Result, Submission};
use gpufs_engine::Engine;
use gpufs_tree::Server;
use parking_lot::Mutex;

use crate::queues::rig::{Buffer, Kernel, ONE, Queue};
use crate::support::*;

/// Moves the word at `from` to `to`, and leaves its negative.
pub static MOVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Word { int value; };
        layout(push_constant) uniform Push { Word from, to; };
        void main() { to.value = from.value; from.value = -from.value; }",
    )
});

/// Runs `MOVE`, with no pool.
struct Rig {
    shell: Shell,
    by_packet: bool,
    kernel: Kernel,
    queue: Queue,
    kernargs: Buffer,
    to: Buffer,
}

impl Rig {
    fn new(shell: Shell, by_packet: bool) -> Self {
        let (kernargs, to) = (Buffer::holding(&shell, &[0; 4]), Buffer::holding(&shell, &[0]));
        Self { kernel: Kernel::new(&shell, &MOVE), queue: Queue::new(&shell, 8), kernargs, to, shell, by_packet }
    }

    /// What the shader finds at these offsets from an address. It makes and deletes nothing.
    fn finds<const N: usize>(&self, address: u64, offsets: [u64; N]) -> [i32; N] {
        let Self { shell, kernel, queue, kernargs, to, .. } = self;
        offsets.map(|offset| {
            let from = address + offset;
            if self.by_packet {
                kernargs.write(0, [from, to.surface].map(u64::to_le_bytes).as_flattened());
                to.marker.store(1);
                queue.publish(&[kernel.over(ONE, kernargs.surface).with_completion(to.signal)]);
                to.wait_for(0).unwrap();
            } else {
                shell.ok(&format!("{}/ctl", kernel.id), &format!("set from {from}\nset to {}\nr main", to.surface));
            }
            to.words()[0]
        })
    }
}

/// With ann's rig, and bob's tree on the same server.
fn both_ways(test: impl Fn(Rig, Shell)) {
    for by_packet in [false, true] {
        let server = Server::new(Engine::new(vec![device()]));
        test(Rig::new(Shell::attach(&server, "ann", ""), by_packet), Shell::attach(&server, "bob", ""));
    }
}

fn numbers(shell: &Shell) -> Buffer {
    Buffer::holding(shell, &Vec::from_iter(1..=256))
}

#[test]
fn a_users_buffer_is_reached_while_it_is_resident() {
    both_ways(|rig, _| {
        assert_eq!(rig.finds(0, [0, 1 << 40]), [0, 0]);
        let numbers = numbers(&rig.shell);
        assert_eq!(rig.finds(numbers.surface, [0, 0, 1020, 1024, 2]), [1, -1, 256, 0, 0]);
        rig.shell.ok(&format!("{}/ctl", numbers.id), "evict");
        assert_eq!(rig.finds(numbers.surface, [4]), [0]);
        assert_eq!(numbers.words()[..2], [1, 2]);
        let (again, _) = rig.shell.resident(numbers.id, "");
        assert_eq!(rig.finds(again, [4]), [2]);
        rig.shell.ok("ctl", &format!("d {}", numbers.id));
        assert_eq!(rig.finds(again, [8]), [0]);
    });
}

#[test]
fn anothers_buffer_is_reached_only_as_far_as_an_open_window_shows_it() {
    both_ways(|rig, bob| {
        let numbers = numbers(&bob);
        let open = || {
            bob.resident(numbers.id, "ann");
            rig.shell.window(8, (numbers.surface + 512, numbers.signal)).unwrap()
        };
        assert_eq!(rig.finds(numbers.surface, [512]), [0]);
        let window = open();
        assert_eq!(rig.finds(numbers.surface, [0, 508, 512, 516, 520]), [0, 0, 129, 130, 0]);
        rig.shell.ok("ctl", &format!("d {window}"));
        assert_eq!(rig.finds(numbers.surface, [512]), [0]);
        open();
        assert_eq!(rig.finds(numbers.surface, [512]), [-129]);
        bob.resident(numbers.id, "");
        assert_eq!(rig.finds(numbers.surface, [512]), [0]);
        assert_eq!(numbers.words()[127..131], [128, 129, -130, 131]);
    });
}

#[test]
fn a_packet_reaches_what_it_binds_with_no_window() {
    let module = glsl(
        "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference, buffer_reference_align = 4) buffer Words { int at[]; };
        layout(binding = 0) buffer Data { int v[]; }; layout(push_constant) uniform Push { Words words; };
        void main() { v[0] = 100 * words.at[1] + words.at[2]; }",
    );
    let server = Server::new(Engine::new(vec![device()]));
    let [ann, bob] = ["ann", "bob"].map(|user| Shell::attach(&server, user, ""));
    let (numbers, kernel) = (numbers(&bob), Kernel::new(&ann, &module));
    let (address, _) = bob.resident(numbers.id, "ann");
    let kernargs = Buffer::kernargs(&ann, &[(address, 8)], &[address as i32, (address >> 32) as i32]);
    Queue::new(&ann, 8).run(&[kernel.over(ONE, kernargs.surface)]);
    assert_eq!(numbers.words()[0], 200);
}

/// The cpu device. It notes the set that each dispatch shares, and how much that one adds to it.
struct Spy<T>(T, Arc<Mutex<Vec<Seen>>>);
type Seen = (Option<Arc<Residents>>, usize);

impl Device for Spy<Arc<dyn Device>> {
    fn info(&self) -> &Capabilities {
        self.0.info()
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(Spy(self.0.open(account)?, self.1.clone())))
    }
}

impl Context for Spy<Arc<dyn Context>> {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        self.0.allocate(len)
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        self.0.import(region, len)
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        self.0.reach(foreign)
    }

    fn build(&self, request: &BuildRequest) -> Result<Compiled> {
        self.0.build(request)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        if let [Command::Dispatch(dispatch)] = &batch[..] {
            self.1.lock().push((dispatch.bus.common.clone(), dispatch.bus.extra.len()));
        }
        self.0.submit(batch, cancel)
    }
}

#[test]
fn runs_share_one_table_until_a_buffer_comes_and_other_kernels_get_none() {
    let seen = Arc::default();
    let mut rig = Rig::new(Shell::on(Arc::new(Spy(cpu(), Arc::clone(&seen)))).loaded(&COUNT, &[0]), false);
    rig.finds(0, [0]);
    rig.by_packet = true;
    rig.finds(0, [0]);
    rig.shell.resident(0, "");
    rig.finds(0, [0]);
    rig.shell.ok("1/ctl", "r main");
    let [(Some(by_r), 0), (Some(by_packet), 0), (Some(later), 0), (None, 0)] = &seen.lock().clone()[..] else {
        panic!("a dispatch has what it does not need");
    };
    assert!(Arc::ptr_eq(by_r, by_packet));
    assert_eq!([by_r.all.len(), later.all.len()], [2, 3]);
    by_r.prepared::<gpufs_cpu::host::MappingTable>(|_| panic!("the device has not kept its table")).unwrap();
}

#[test]
fn an_address_shows_as_a_number() {
    assert!(Shell::on(cpu()).loaded(&MOVE, &[]).cat("1/info").contains("member from 0 u64\nmember to 8 u64\n"));
}
