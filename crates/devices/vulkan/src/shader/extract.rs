//! One entry point as a module of its own.
//!
//! It has only the functions and variables that the entry point uses, so the driver sees no code that the front end
//! has not. Its constants have their chosen values. Its buffers are bindings 0, 1, 2... of set 0, in the interface's
//! order, so the driver's limit on sets does not matter and one command can bind them all.

use gpufs_device::Result;
use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{BindingKind, EntryPoint, Global, Id, Program, Scalar, Type};

use gpufs_texture::ImageType;
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, ExecutionMode, Op, StorageClass};

use super::refused;

/// SPIR-V's own limit, less room for the entry points that may be put around a module's. Drivers size tables by the bound.
pub const MAX_BOUND: Id = (1 << 22) - 1024;

/// Extensions whose every trace is left out.
const DROPPED_EXTENSIONS: [&str; 5] = [
    "SPV_KHR_non_semantic_info",
    "SPV_KHR_relaxed_extended_instruction",
    "SPV_GOOGLE_decorate_string",
    "SPV_GOOGLE_hlsl_functionality1",
    "SPV_GOOGLE_user_type",
];

pub fn entry_point(source: &Editor, program: &Program, index: usize) -> Result<Editor> {
    let entry = &program.interface().entries[index];
    let function = program.entry_function(index).unwrap_or_default();
    let imports: Vec<_> = source.imports.iter().filter(|inst| inst.string(1) == "GLSL.std.450").cloned().collect();
    let has_meaning = |inst: &&Inst| match inst.op {
        Op::ExtInst | Op::ExtInstWithForwardRefsKHR => imports.iter().any(|import| import.word(0) == inst.word(2)),
        op => !matches!(op, Op::Line | Op::NoLine),
    };
    let called = FxHashSet::from_iter(&program.call_trees[index].functions);
    let bodies = source.bodies().filter(|body| called.contains(&body[0].word(1)));
    let functions: Vec<_> = bodies.flatten().filter(has_meaning).cloned().collect();
    check_signatures(source, &functions)?;

    let variables = used_variables(program, entry, &functions)?;
    let is_used = |inst: &&Inst| inst.op != Op::Variable || variables.contains_key(&inst.word(1));
    let declarations = source.declarations.iter().filter(has_meaning).filter(is_used);
    let extensions = source.extensions.iter().filter(|inst| !DROPPED_EXTENSIONS.contains(&&*inst.string(0)));
    let mut module = Editor {
        version: source.version,
        bound: source.bound,
        capabilities: source.capabilities.clone(),
        extensions: extensions.cloned().collect(),
        memory_model: source.memory_model.clone(),
        modes: modes(source, function),
        annotations: program.annotations().clone(),
        declarations: declarations.map(|inst| specialized(program, inst)).collect(),
        imports,
        functions,
        ..Editor::default()
    };
    let defined = defined_ids(&module)?;
    let dropped = [Decoration::DescriptorSet, Decoration::Binding, Decoration::SpecId];
    module.annotations.retain(|id, decoration| defined.contains(&id) && !dropped.contains(&decoration));
    module.annotations.names.clear();

    let mut interface = Vec::new();
    for inst in source.declarations.iter().filter(|inst| inst.op == Op::Variable).filter(is_used) {
        if let Some(binding) = variables[&inst.word(1)] {
            module.bind(inst.word(1), 0, binding);
        }
        if module.is_at_least(4) || inst.word(2) == StorageClass::Input as u32 {
            interface.push(inst.word(1));
        }
    }
    if interface.len() > usize::from(u16::MAX) - 64 {
        return Err(refused(format!("the shader uses {} global variables, which is too many", interface.len())));
    }
    module.set_entry(function, &interface);
    module.set_workgroup_size(entry.workgroup_size);
    Ok(module)
}

/// The front end inlines functions and has no use for their types, but a driver trusts those.
fn check_signatures(source: &Editor, functions: &[Inst]) -> Result<()> {
    for (index, start) in functions.iter().enumerate().filter(|(_, inst)| inst.op == Op::Function) {
        let parameters = functions[index + 1..].iter().take_while(|inst| inst.op == Op::FunctionParameter);
        let types = [start].into_iter().chain(parameters).map(|inst| inst.word(0));
        if !source.declarations.of(start.word(3)).is_some_and(|ty| types.eq(ty.rest(1).iter().copied())) {
            let function = start.word(1);
            return Err(refused(gpufs_spirv::Error::invalid(format!(
                "the function %{function} does not match its type"
            ))));
        }
    }
    Ok(())
}

/// The global variables to keep, each with its new binding if it is a buffer. A literal that looks like a variable's
/// id may keep one needlessly, but never one that the pipeline's layout would have to know of.
fn used_variables(program: &Program, entry: &EntryPoint, code: &[Inst]) -> Result<FxHashMap<Id, Option<u32>>> {
    let mut pending: Vec<Id> = code.iter().flat_map(Inst::ids).collect();
    let mut used = FxHashMap::default();
    while let Some(id) = pending.pop() {
        let Some(Ok(global)) = program.global(id).filter(|_| !used.contains_key(&id)) else { continue };
        let binding = match (program.binding_kind(&global), global.class) {
            (Some(kind), _) => {
                let slot = program.slot(id).ok();
                let found = (0..).zip(&entry.bindings).find(|(_, known)| Some((known.set, known.binding)) == slot);
                let Some((index, known)) = found else { continue };
                let (set, binding) = (known.set, known.binding);
                let view = |kind: BindingKind| kind.image().map(|it| ImageType { is_depth: false, ..it });
                if view(kind).is_some() && view(kind) != view(known.kind) {
                    return Err(refused(format!(
                        "set {set} binding {binding} is declared as two different types of image"
                    )));
                } else if known.kind != kind && !kind.is_opaque() {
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

/// All but the size, which is then given as plain numbers, as every driver takes those.
fn modes(source: &Editor, function: Id) -> Vec<Inst> {
    let sizes = [ExecutionMode::LocalSize as u32, ExecutionMode::LocalSizeId as u32];
    source.modes.iter().filter(|mode| mode.word(0) == function && !sizes.contains(&mode.word(1))).cloned().collect()
}

/// A scalar constant as its value, whether it was chosen or computed. Drivers have had many faults in computing them.
fn specialized(program: &Program, inst: &Inst) -> Inst {
    let is_open =
        matches!(inst.op, Op::SpecConstant | Op::SpecConstantTrue | Op::SpecConstantFalse | Op::SpecConstantOp);
    let (ty, id) = (inst.word(0), inst.word(1));
    let (true, Ok(Type::Scalar(scalar)), Ok((_, value))) = (is_open, program.ty(ty), program.constant(id)) else {
        return inst.clone();
    };
    if *scalar == Scalar::Bool {
        return Inst::new(if value.bits() == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, &[ty, id]);
    }
    let bits = scalar.to_integer(value.bits());
    Inst::new(Op::Constant, &[ty, id, bits as u32, (bits >> 32) as u32][..2 + scalar.size().div_ceil(4) as usize])
}

/// Also checks what the front end has no need to, and a driver relies on.
fn defined_ids(module: &Editor) -> Result<FxHashSet<Id>> {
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
            let kept = entry_point(&Editor::parse(&spirv).unwrap(), &program, entry).unwrap().declarations;
            kept.iter().filter(|inst| inst.op == Op::Variable).map(|inst| inst.word(3) != 0).collect()
        };
        assert_eq!([0, 1].map(initialized), [vec![true, false], vec![]]);
    }
}
