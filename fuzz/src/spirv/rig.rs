//! One run of a module, on buffers that have guard bytes around them.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gpufs_check::Check;
use gpufs_codegen::llvm::Llvm;
use gpufs_codegen::target::Target;
use gpufs_cpu::{Backend, Cpu, Options};
use gpufs_device::{Account, Command, Context, Device, Dispatch, Error, Groups, Range, Resident, Result};
use gpufs_spirv::{EntryPoint, Specialization};

use crate::world::{cancel_after, limits};

const TIME: Duration = Duration::from_millis(100);
const GUARD: u8 = 0xa5;
const GUARD_BYTES: usize = 1024;
/// Each buffer starts at a multiple of this, after its guard. Its length is one of these.
const STRIDE: usize = 4096;
const LENGTHS: [usize; 8] = [2048, 2048, 1024, 1000, 260, 67, 4, 0];
const BUFFERS: usize = 8;
const BUS_ADDRESS: u64 = 0x7_ffff_ff00;
const GRIDS: [[u32; 3]; 4] = [[1, 1, 1], [2, 1, 1], [3, 2, 1], [9, 1, 2]];

/// The devices that have been opened so far.
#[derive(Default)]
pub struct Rig {
    compilers: HashMap<(usize, Option<u32>), Arc<dyn Context>>,
}

fn open(device: impl Device) -> Arc<dyn Context> {
    let account = Account::private();
    account.change(&limits());
    device.open(&account).unwrap()
}

impl Rig {
    /// `cpu` and `check`.
    pub fn devices(&mut self, choices: u32) -> [Arc<dyn Context>; 2] {
        static TARGETS: LazyLock<Vec<Target>> = LazyLock::new(Target::all_on_host);
        let isa = choices as usize % 4 % TARGETS.len();
        let parts = [Some(0), Some(1), Some(2), Some(4)].get(choices as usize >> 2 & 7).copied().flatten();
        let cpu = self.compilers.entry((isa, parts)).or_insert_with(|| {
            let llvm = Llvm::find().expect("the spirv target needs libLLVM");
            let backend = Some(Backend::Llvm { llvm, target: TARGETS[isa].clone(), parts });
            open(Cpu::new(Options { threads: Some(NonZeroUsize::MIN), backend, ..Options::default() }).unwrap())
        });
        [cpu.clone(), open(Check::default())]
    }
}

pub struct Ending {
    pub outcome: Result<()>,
    /// Whether it ended before its time was up.
    pub is_whole: bool,
    /// All the buffers, and their guards.
    pub bytes: Vec<u8>,
    pub log: Vec<String>,
}

/// `None` if the device refuses the module.
pub fn run(device: &dyn Context, module: &[u8], entry: &EntryPoint, choices: u32) -> Option<Ending> {
    let kernel = device.compile(module, &Specialization::new()).inspect_err(check_failure).ok()?.kernels.remove(0);
    let mut random = fastrand::Rng::with_seed((choices >> 5).into());
    let mut before = vec![GUARD; BUFFERS * STRIDE];
    let spans: [_; BUFFERS] = std::array::from_fn(|index| {
        let start = index * STRIDE + GUARD_BYTES;
        start..start + random.choice(LENGTHS).unwrap()
    });
    spans.iter().for_each(|span| fill(&mut before[span.clone()], &mut random));
    let mut push = vec![0; 64];
    fill(&mut push, &mut random);

    let memory = device.allocate(before.len() as u64).unwrap();
    memory.write(0, &before).unwrap();
    let range = |index: usize| {
        let span = &spans[index % BUFFERS];
        Range { memory: memory.clone(), offset: span.start as u64, len: span.len() as u64 }
    };
    let (grid, size) = (random.choice(GRIDS).unwrap(), entry.workgroup_size);
    let groups = match random.u8(..8) {
        0 if !kernel.has_barriers() => Groups::Items([0, 1, 2].map(|axis| grid[axis] * size[axis] - size[axis] / 3)),
        _ => Groups::Direct(grid),
    };
    let (bindings, bus) = ((0..entry.bindings.len()).map(range).collect(), range(BUFFERS - 1));
    let bus = gpufs_device::Reachable { common: None, extra: vec![Resident { address: BUS_ADDRESS, range: bus }] };
    let descriptors = entry.likely_descriptors();
    let dispatch =
        Dispatch { kernel: kernel.clone(), bindings, descriptors, bus, push, groups, order: Default::default() };
    let cancel = cancel_after(TIME);
    let outcome = device.submit(vec![Command::Dispatch(dispatch)], &cancel).and_then(|run| run.wait()).map(drop);
    let (is_whole, mut bytes) = (!cancel.is_cancelled(), before.clone());

    memory.read(0, &mut bytes).unwrap();
    let mut outside = bytes.clone();
    let given = (0..BUFFERS).filter(|&index| index < entry.bindings.len() || index == BUFFERS - 1);
    given.map(|index| &spans[index]).for_each(|span| outside[span.clone()].copy_from_slice(&before[span.clone()]));
    assert!(outside == before, "a shader wrote outside its buffers");
    Some(Ending { outcome: outcome.inspect_err(check_failure), is_whole, bytes, log: kernel.take_log() })
}

/// Mostly small numbers, which make good indices and short loops. Some pairs are device addresses.
fn fill(bytes: &mut [u8], random: &mut fastrand::Rng) {
    for pair in bytes.chunks_mut(8) {
        let value = match random.u8(..8) {
            0 => BUS_ADDRESS + random.u64(..80) * 8,
            1 => random.u64(..),
            _ => random.u64(..70) << 32 | random.u64(..70),
        };
        pair.copy_from_slice(&value.to_le_bytes()[..pair.len()]);
    }
}

fn check_failure(error: &Error) {
    assert!(!matches!(error, Error::Failed(_)), "{error}");
}
