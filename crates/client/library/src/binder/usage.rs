//! What an entry point does with its buffers and its ids.

use gpufs_spirv::{Id, Instruction, Program, Type, is_atomic};
use rustc_hash::FxHashMap;
use spirv::{BuiltIn, Decoration, Op, Scope, StorageClass};

use crate::binder::dataflow::Dataflow;
use crate::binder::reads::Reads;

const INVOCATION_IDS: [BuiltIn; 4] = [
    BuiltIn::GlobalInvocationId,
    BuiltIn::LocalInvocationId,
    BuiltIn::LocalInvocationIndex,
    BuiltIn::SubgroupLocalInvocationId,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writes {
    #[default]
    None,
    Atomic,
    Plain,
}

/// What is done with one variable that is a buffer or the push constants.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub reads: Reads,
    pub writes: Writes,
}

/// What decides which grids suit an entry point.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dispatching {
    /// It has a barrier for its workgroup, and so runs only in whole ones.
    pub has_barriers: bool,
    /// It takes values from chosen lanes of a subgroup, which must then be there.
    pub has_shuffles: bool,
    /// It looks at a workgroup's or a global id, or at the result of an atomic on a buffer.
    pub tells_workgroups_apart: bool,
    /// The components of those ids that matter to it.
    pub axes: [bool; 3],
    pub reads_workgroup_count: bool,
    /// A workgroup may stand for fewer elements than it has invocations, as when each takes one element or one row.
    pub may_share_elements: bool,
}

pub struct Usage {
    pub dispatching: Dispatching,
    /// The global variables that the code mentions.
    pub variables: FxHashMap<Id, Access>,
}

impl Usage {
    pub fn of(program: &Program, entry: usize) -> Self {
        let code = call_tree(program, entry);
        let mut flow = Dataflow::new(program, &code);
        let code = || code.iter().map(|&(_, inst)| inst);
        let (atomics, others): (Vec<&Instruction>, Vec<_>) = code().partition(|inst| is_atomic(inst.op));

        let written = |instructions: &[&Instruction]| flow.origins(instructions.iter().flat_map(|i| targets(&flow, i)));
        let (plain, atomic) = (written(&others), written(&atomics));
        let is_address = |&pointer: &Id| flow.class(pointer) == Some(StorageClass::PhysicalStorageBuffer);
        let writes_anywhere = plain.iter().chain(&atomic).any(is_address);
        let access = |id| Access {
            reads: flow.reads(id),
            writes: match () {
                () if writes_anywhere || plain.contains(&id) => Writes::Plain,
                () if atomic.contains(&id) => Writes::Atomic,
                () => Writes::None,
            },
        };
        let variables: FxHashMap<_, _> = program.call_trees[entry].globals.iter().map(|&id| (id, access(id))).collect();

        let ids = built_in(program, &[BuiltIn::GlobalInvocationId, BuiltIn::WorkgroupId]);
        let axes = [0, 1, 2].map(|axis| ids.iter().any(|&id| !flow.reads(id).part(axis).is_empty()));
        let is_read = |flow: &Dataflow, ids: &[Id]| ids.iter().any(|&id| !flow.reads(id).is_empty());
        let reads_workgroup_count = is_read(&flow, &built_in(program, &[BuiltIn::NumWorkgroups]));
        let on_buffers = atomics.iter().filter_map(|inst| match *inst.words {
            [_, result, pointer, ..] if inst.op != Op::AtomicStore => {
                Some(result).filter(|_| flow.class(pointer) != Some(StorageClass::Workgroup))
            }
            _ => None,
        });
        let uses_atomics_result = is_read(&flow, &Vec::from_iter(on_buffers));
        // Atomics may count invocations, and to pick a number out of an id shows that those were meant. Stores would
        // only be done again.
        if variables.values().all(|access| access.writes != Writes::Plain) {
            let picked = code().filter(|inst| matches!(inst.op, Op::Load | Op::CompositeExtract));
            let picked = picked.filter_map(|inst| inst.word(1).ok());
            flow.assume_used(Vec::from_iter(picked.filter(|&id| matches!(flow.type_of(id), Some(Type::Scalar(_))))));
        }
        let workgroup_ids = built_in(program, &[BuiltIn::WorkgroupId]);
        let width = program.interface().entries[entry].workgroup_size[0];
        let scaled = flow.origins(multiplied(program, code(), width));
        let steps_too_little = is_read(&flow, &workgroup_ids)
            && !is_read(&flow, &built_in(program, &[BuiltIn::GlobalInvocationId]))
            && !workgroup_ids.iter().any(|id| scaled.contains(id));
        let mut varying = built_in(program, &INVOCATION_IDS);
        varying.extend(atomics.iter().filter_map(|inst| inst.word(1).ok()));

        let is_subgroup = |id| program.as_constant(id).is_some_and(|(_, scope)| scope.bits() == Scope::Subgroup as u64);
        let dispatching = Dispatching {
            has_barriers: code().any(|inst| inst.op == Op::ControlBarrier && !inst.word(0).is_ok_and(is_subgroup)),
            has_shuffles: code().any(|inst| is_shuffle(inst.op)),
            tells_workgroups_apart: uses_atomics_result || is_read(&flow, &ids),
            axes,
            reads_workgroup_count,
            may_share_elements: steps_too_little || !is_read(&flow, &varying),
        };
        Self { dispatching, variables }
    }
}

/// The instructions of the entry point and of all that it calls, each with its function.
fn call_tree(program: &Program, entry: usize) -> Vec<(Id, &Instruction)> {
    let functions = program.call_trees[entry].functions.iter().filter_map(|&id| Some((id, program.function(id).ok()?)));
    functions.flat_map(|(id, function)| function.instructions().map(move |inst| (id, inst))).collect()
}

/// The pointers that an instruction may write through, or make pointers of by a way that is not followed.
fn targets(flow: &Dataflow, inst: &Instruction) -> Vec<Id> {
    let operands = match inst.op {
        Op::Store | Op::CopyMemory => inst.words.get(..1).unwrap_or_default(),
        Op::AtomicLoad => &[],
        Op::ImageWrite => return inst.words.get(..1).unwrap_or_default().into(),
        Op::ExtInst | Op::PtrAccessChain | Op::InBoundsPtrAccessChain => flow.operands(inst),
        op if is_atomic(op) => flow.operands(inst),
        _ => &[],
    };
    let is_shared = |class| !matches!(class, StorageClass::Function | StorageClass::Private);
    operands.iter().copied().filter(|&id| flow.class(id).is_some_and(is_shared)).collect()
}

/// The values that are multiplied by a constant of at least `least`. A vector goes by its first component.
fn multiplied<'a>(program: &Program, code: impl Iterator<Item = &'a Instruction>, least: u32) -> Vec<Id> {
    let (mut derived, mut found) = (FxHashMap::default(), Vec::new());
    for inst in code {
        let declared = |id| program.as_constant(id).map(|(_, value)| value.part(0).bits());
        let constant = |id| declared(id).or_else(|| derived.get(&id).copied());
        let reaches = |factor: Option<u64>| factor >= Some(least.into());
        match (inst.op, &*inst.words) {
            (Op::IMul, &[_, _, value, factor]) if reaches(constant(factor)) => found.push(value),
            (Op::IMul, &[_, _, factor, value]) if reaches(constant(factor)) => found.push(value),
            (Op::ShiftLeftLogical, &[_, _, value, count])
                if reaches(constant(count).map(|count| 1 << count.min(32))) =>
            {
                found.push(value);
            }
            (Op::CompositeConstruct | Op::Bitcast, &[_, result, first, ..])
            | (Op::CompositeExtract, &[_, result, first, 0]) => derived.extend(constant(first).map(|it| (result, it))),
            _ => {}
        }
    }
    found
}

fn built_in(program: &Program, kinds: &[BuiltIn]) -> Vec<Id> {
    let kind = |id| program.annotations().get(id, Decoration::BuiltIn).and_then(BuiltIn::from_u32);
    program.globals().map(|(id, _)| id).filter(|&id| kind(id).is_some_and(|kind| kinds.contains(&kind))).collect()
}

fn is_shuffle(op: Op) -> bool {
    (Op::GroupNonUniformShuffle as u32..=Op::GroupNonUniformShuffleDown as u32).contains(&(op as u32))
        || matches!(
            op,
            Op::GroupNonUniformBroadcast
                | Op::GroupNonUniformQuadBroadcast
                | Op::GroupNonUniformQuadSwap
                | Op::GroupNonUniformRotateKHR
        )
}
