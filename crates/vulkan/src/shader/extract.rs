//! One entry point as a module of its own.
//!
//! It has only the functions and variables that the entry point uses, so the driver sees no code that the front end
//! has not. Its constants have their chosen values. Its buffers are bindings 0, 1, 2... of set 0, in the interface's
//! order, so the driver's limit on sets does not matter and one command can bind them all.

use gpufs_device::Result;
use gpufs_spirv::{EntryPoint, Global, Id, Program, Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, ExecutionMode, Op, StorageClass};

use super::refused;
use super::words::{Inst, Words};

/// SPIR-V's own limit, less room for the entry points that may be put around a module's. Drivers size tables by the bound.
pub const MAX_BOUND: Id = (1 << 22) - 1024;

/// Extensions whose every trace is left out.
const DROPPED_EXTENSIONS: [&[u8]; 5] = [
    b"SPV_KHR_non_semantic_info",
    b"SPV_KHR_relaxed_extended_instruction",
    b"SPV_GOOGLE_decorate_string",
    b"SPV_GOOGLE_hlsl_functionality1",
    b"SPV_GOOGLE_user_type",
];

pub fn entry_point(source: &Words, program: &Program, index: usize) -> Result<Words> {
    let entry = &program.interface().entries[index];
    let function = program.entry_function(index).unwrap_or_default();
    let imports: Vec<_> = source.imports.iter().filter(|inst| inst.string(1) == b"GLSL.std.450").cloned().collect();
    let has_meaning = |inst: &&Inst| {
        !matches!(inst.op, Op::ExtInst | Op::ExtInstWithForwardRefsKHR)
            || imports.iter().any(|import| import.word(0) == inst.word(2))
    };
    let functions: Vec<_> = call_tree(&source.functions, function).into_iter().filter(has_meaning).cloned().collect();

    let variables = used_variables(program, entry, &functions)?;
    let is_used = |inst: &&Inst| inst.op != Op::Variable || variables.contains_key(&inst.word(1));
    let declarations = source.declarations.iter().filter(has_meaning).filter(is_used);
    let extensions = source.extensions.iter().filter(|inst| !DROPPED_EXTENSIONS.contains(&&*inst.string(0)));
    let mut module = Words {
        version: source.version,
        bound: source.bound,
        capabilities: source.capabilities.clone(),
        extensions: extensions.cloned().collect(),
        memory_model: source.memory_model.clone(),
        modes: modes(source, function, entry),
        declarations: declarations.map(|inst| specialized(program, inst)).collect(),
        imports,
        functions,
        ..Words::default()
    };
    module.annotations = annotations(source, &defined_ids(&module)?);

    let mut interface = Vec::new();
    for inst in source.declarations.iter().filter(|inst| inst.op == Op::Variable).filter(is_used) {
        if let Some(binding) = variables[&inst.word(1)] {
            module.bind(inst.word(1), binding);
        }
        if module.is_at_least(4) || inst.word(2) == StorageClass::Input as u32 {
            interface.push(inst.word(1));
        }
    }
    if interface.len() > usize::from(u16::MAX) - 64 {
        return Err(refused(format!("the shader uses {} global variables, which is too many", interface.len())));
    }
    module.set_entry(function, &interface);
    Ok(module)
}

/// The instructions of `root` and of all that it calls.
fn call_tree(code: &[Inst], root: Id) -> Vec<&Inst> {
    let functions = || code.split_inclusive(|inst| inst.op == Op::FunctionEnd);
    let mut unseen: FxHashMap<_, _> = functions().map(|body| (body[0].word(1), body)).collect();
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        let calls = unseen.remove(&id).into_iter().flatten().filter(|inst| inst.op == Op::FunctionCall);
        pending.extend(calls.map(|call| call.word(2)));
    }
    functions().filter(|body| !unseen.contains_key(&body[0].word(1))).flatten().collect()
}

/// The global variables to keep, each with its new binding if it is a buffer. A literal that looks like a variable's
/// id may keep one needlessly, but never one that the pipeline's layout would have to know of.
fn used_variables(program: &Program, entry: &EntryPoint, code: &[Inst]) -> Result<FxHashMap<Id, Option<u32>>> {
    let mut pending: Vec<Id> = code.iter().flat_map(id_operands).copied().collect();
    let mut used = FxHashMap::default();
    while let Some(id) = pending.pop() {
        let Some(Ok(global)) = program.global(id).filter(|_| !used.contains_key(&id)) else { continue };
        let binding = match (program.binding_kind(&global), global.class) {
            (Some(kind), _) => {
                let slot = program.slot(id).ok();
                let found = (0..).zip(&entry.bindings).find(|(_, known)| Some((known.set, known.binding)) == slot);
                let Some((index, known)) = found else { continue };
                if known.kind != kind {
                    let (set, binding) = (known.set, known.binding);
                    return Err(refused(format!("set {set} binding {binding} is both a uniform and a storage buffer")));
                }
                Some(index)
            }
            (_, StorageClass::PushConstant) if entry.push.is_some() => None,
            (_, StorageClass::Input | StorageClass::Private | StorageClass::Workgroup) => None,
            _ => continue,
        };
        used.insert(id, binding);
        pending.extend(global.initializer);
    }
    // Blocks of workgroup memory are the same bytes, so even one that is never mentioned zeroes the others.
    let is_block = |global: &Global| {
        global.class == StorageClass::Workgroup && program.annotations().has(global.pointee, Decoration::Block)
    };
    let blocks = || program.globals().filter(|(_, global)| is_block(global));
    if blocks().any(|(id, _)| used.contains_key(&id)) {
        used.extend(blocks().filter(|(_, block)| block.initializer.is_some()).map(|(id, _)| (id, None)));
    }
    Ok(used)
}

/// The operands of an instruction, less the commonest literals.
fn id_operands(inst: &Inst) -> &[u32] {
    let (from, to) = match inst.op {
        Op::Store | Op::CopyMemory => (0, 2),
        Op::Load | Op::ArrayLength => (2, 3),
        Op::Variable => (3, 4),
        Op::ExtInst => (4, inst.operands.len()),
        Op::Function
        | Op::CompositeExtract
        | Op::VectorShuffle
        | Op::LoopMerge
        | Op::SelectionMerge
        | Op::BranchConditional
        | Op::Switch => (0, 0),
        Op::CompositeInsert => (2, 4),
        _ => (0, inst.operands.len()),
    };
    inst.operands.get(from..to).unwrap_or_default()
}

/// The size is given as plain numbers, which every driver takes.
fn modes(source: &Words, function: Id, entry: &EntryPoint) -> Vec<Inst> {
    let sizes = [ExecutionMode::LocalSize as u32, ExecutionMode::LocalSizeId as u32];
    let others = source.modes.iter().filter(|mode| mode.word(0) == function && !sizes.contains(&mode.word(1)));
    let size = Inst::new(Op::ExecutionMode, &[&[function, sizes[0]], &entry.workgroup_size[..]].concat());
    others.cloned().chain([size]).collect()
}

/// A scalar constant as its value, whether it was chosen or computed. Drivers have had many faults in computing them.
fn specialized(program: &Program, inst: &Inst) -> Inst {
    let is_open =
        matches!(inst.op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse | Op::SpecConstantOp);
    let (ty, id) = (inst.word(0), inst.word(1));
    let (true, Ok(Type::Scalar(scalar)), Ok((_, value))) = (is_open, program.ty(ty), program.constant(id)) else {
        return inst.clone();
    };
    let (low, high) = (value.bits() as u32, (value.bits() >> 32) as u32);
    match *scalar {
        Scalar::Bool => Inst::new(if low == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, &[ty, id]),
        Scalar::Unsigned { bits: 64 } | Scalar::Signed { bits: 64 } | Scalar::Float { bits: 64 } => {
            Inst::new(Op::Constant, &[ty, id, low, high])
        }
        Scalar::Signed { bits } => {
            Inst::new(Op::Constant, &[ty, id, ((low << (32 - bits)) as i32 >> (32 - bits)) as u32])
        }
        _ => Inst::new(Op::Constant, &[ty, id, low]),
    }
}

/// Also checks what the front end has no need to, and a driver relies on.
fn defined_ids(module: &Words) -> Result<FxHashSet<Id>> {
    let invalid = |cause: String| refused(gpufs_spirv::Error::invalid(cause));
    if module.bound > MAX_BOUND {
        return Err(invalid(format!("its header allows {} ids, and the limit is {MAX_BOUND}", module.bound)));
    }
    if module.memory_model.len() != 1 {
        return Err(invalid("it must have one OpMemoryModel".into()));
    }
    let mut defined = FxHashSet::default();
    let results = module.declarations.iter().chain(&module.functions).filter_map(Inst::result);
    for id in results.chain(module.imports.iter().map(|import| import.word(0))) {
        if !(1..module.bound).contains(&id) {
            return Err(invalid(format!(
                "it defines %{id}, and its header allows ids from 1 to below {}",
                module.bound
            )));
        }
        if !defined.insert(id) {
            return Err(invalid(format!("it defines %{id} twice")));
        }
    }
    Ok(defined)
}

/// Those of what is left, with groups written out, and with no bindings or constant ids.
fn annotations(source: &Words, defined: &FxHashSet<Id>) -> Vec<Inst> {
    let dropped = [Decoration::DescriptorSet, Decoration::Binding, Decoration::SpecId].map(|known| known as u32);
    let mut by_target = FxHashMap::<Id, Vec<&[u32]>>::default();
    let mut kept = Vec::new();
    for inst in &source.annotations {
        let of_group = || by_target.get(&inst.word(0)).into_iter().flatten();
        match inst.op {
            Op::Decorate if !dropped.contains(&inst.word(1)) => {
                by_target.entry(inst.word(0)).or_default().push(inst.rest(1));
                kept.push(inst.clone());
            }
            Op::MemberDecorate => kept.push(inst.clone()),
            Op::GroupDecorate | Op::GroupMemberDecorate => {
                let (op, width) =
                    if inst.op == Op::GroupDecorate { (Op::Decorate, 1) } else { (Op::MemberDecorate, 2) };
                for target in inst.rest(1).chunks(width) {
                    kept.extend(of_group().map(|decoration| Inst::new(op, &[target, decoration].concat())));
                }
            }
            _ => {}
        }
    }
    // Older compilers repeat decorations, which is no longer allowed.
    let mut seen = FxHashSet::default();
    kept.retain(|inst| defined.contains(&inst.word(0)) && seen.insert(inst.clone()));
    kept
}

#[cfg(test)]
mod tests {
    use gpufs_spirv::{Module, Specialization};

    use super::*;
    use crate::tests::assemble;

    /// What a driver would do without it depends on what its workgroup memory last held, so a run proves nothing.
    #[test]
    fn an_unused_block_stays_if_it_zeroes_a_used_one() {
        let spirv = assemble(
            r#"OpCapability Shader
            OpCapability WorkgroupMemoryExplicitLayoutKHR
            OpExtension "SPV_KHR_workgroup_memory_explicit_layout"
            OpMemoryModel Logical GLSL450
            OpEntryPoint GLCompute %reads "reads"
            OpEntryPoint GLCompute %idles "idles"
            OpExecutionMode %reads LocalSize 1 1 1
            OpExecutionMode %idles LocalSize 1 1 1
            OpDecorate %Block Block
            OpMemberDecorate %Block 0 Offset 0
            %void = OpTypeVoid
            %fn = OpTypeFunction %void
            %int = OpTypeInt 32 1
            %Block = OpTypeStruct %int
            %pointer = OpTypePointer Workgroup %Block
            %null = OpConstantNull %Block
            %zeroed = OpVariable %pointer Workgroup %null
            %used = OpVariable %pointer Workgroup
            %spare = OpVariable %pointer Workgroup
            %reads = OpFunction %void None %fn
            %1 = OpLabel
            %2 = OpLoad %Block %used
            OpReturn
            OpFunctionEnd
            %idles = OpFunction %void None %fn
            %3 = OpLabel
            OpReturn
            OpFunctionEnd"#,
        );
        let program = Module::parse(&spirv).unwrap().specialize(&Specialization::new()).unwrap();
        let initialized = |entry| -> Vec<_> {
            let kept = entry_point(&Words::parse(&spirv), &program, entry).unwrap().declarations;
            kept.iter().filter(|inst| inst.op == Op::Variable).map(|inst| inst.word(3) != 0).collect()
        };
        assert_eq!([0, 1].map(initialized), [vec![true, false], vec![]]);
    }
}
