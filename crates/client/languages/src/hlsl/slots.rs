//! Gives buffers the same names, registers and bindings, whichever compiler made the module.
//!
//! HLSL numbers its `b`, `t` and `u` registers apart, and Vulkan has one row of bindings for all. A register's number
//! is its binding, unless the entry point uses another register of that number.

use std::collections::{BTreeMap, BTreeSet};

use gpufs_spirv::Id;
use gpufs_spirv::edit::Editor;
use spirv::{Decoration, Op, StorageClass};

use super::declarations::{Declarations, GLOBALS};
use crate::language::Compiled;
use crate::{Declared, Register, SourceNames};

/// Ends the name of the buffer that holds another's counter.
pub const COUNTER: &str = "@count";
/// A compiler is told to shift each class far from the others, so that a binding tells the register even of a
/// buffer whose declaration we have not seen.
const SHIFTS: [(char, u32); 3] = [('b', SPAN), ('t', 2 * SPAN), ('u', 3 * SPAN)];
const SPAN: u32 = 1 << 13;

/// As dxc and slangc take them.
pub fn shift_flags() -> impl Iterator<Item = String> {
    SHIFTS.into_iter().flat_map(|(class, shift)| [format!("-fvk-{class}-shift"), shift.to_string(), "all".into()])
}

/// Push constants are one too.
pub fn is_buffer(module: &Editor, variable: Id) -> bool {
    let classes = [StorageClass::Uniform, StorageClass::StorageBuffer, StorageClass::PushConstant];
    module.block_of(variable).is_some() && classes.iter().any(|&class| module.global(variable).1[2] == class as u32)
}

/// Each buffer's variable, and its block.
pub fn buffers(module: &Editor) -> Vec<(Id, Id)> {
    let variables = module.all(Op::Variable).into_iter().filter(|&variable| is_buffer(module, variable));
    variables.filter_map(|variable| Some((variable, module.block_of(variable)?))).collect()
}

/// Calls each buffer's variable what the source calls it.
pub fn name_variables(module: &mut Editor, declarations: &Declarations) {
    for (variable, block) in buffers(module) {
        // glslang names only the type of a cbuffer.
        let given = Some(module.name(variable)).filter(|name| !name.is_empty()).unwrap_or(module.name(block));
        let declared = |name: &&str| declarations.resource(name).is_some();
        let counted = given.strip_prefix("counter.var.").or(given.strip_suffix(".counter").filter(declared));
        let name = match (given, counted) {
            (_, Some(buffer)) => format!("{buffer}{COUNTER}"),
            ("$Global" | "globalParams", _) if !declared(&given) => GLOBALS.into(),
            _ => {
                let name = given.strip_suffix(".elements").filter(declared).unwrap_or(given);
                let name = name.strip_prefix("entryPointParams.").unwrap_or(name);
                // slangc joins a namespace to its members with a dot.
                let last = name.rsplit(['.', ':']).next().filter(declared);
                last.unwrap_or(name).into()
            }
        };
        module.annotations.names.insert((variable, None), name);
    }
}

/// What the source asks for.
#[derive(Clone, Copy)]
struct Request {
    set: u32,
    register: Option<Register>,
    binding: Binding,
}

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Exactly(u32),
    OfRegister(u32),
    Any,
}

/// `module` has only the buffers that its entry point uses, with their variables named.
pub fn finish(mut module: Editor, declarations: &Declarations) -> Compiled {
    let mut variables: BTreeMap<String, Vec<Id>> = BTreeMap::new();
    for variable in module.all(Op::Variable) {
        let classes = [StorageClass::Uniform, StorageClass::StorageBuffer, StorageClass::UniformConstant];
        if classes.iter().any(|&class| module.global(variable).1[2] == class as u32) {
            // slangc may give one buffer several variables, of different types.
            let name = Some(module.name(variable)).filter(|name| !name.is_empty());
            variables.entry(name.map_or_else(|| variable.to_string(), Into::into)).or_default().push(variable);
        }
    }
    let mut requests = declared_requests(declarations);
    for (name, ids) in &variables {
        if requests.iter().all(|(known, _)| known != name) {
            let counted = name.strip_suffix(COUNTER).and_then(|name| declarations.resource(name));
            let request = counted.map_or_else(
                || compilers_request(&module, ids[0]),
                |buffer| Request {
                    set: buffer.binding.get(1).copied().flatten().unwrap_or(buffer.space),
                    register: None,
                    binding: buffer.counter_binding.map_or(Binding::Any, Binding::Exactly),
                },
            );
            requests.push((name.clone(), request));
        }
    }
    buffers(&module).into_iter().for_each(|(variable, block)| name_block(&mut module, variable, block, declarations));
    let mut source = SourceNames::default();
    for ((name, request), binding) in requests.iter().zip(bindings(&requests, |name| variables.contains_key(name))) {
        let Some(ids) = variables.get(name) else {
            let register = request.register.filter(|_| request.set == 0).map(|register| register.to_string());
            let names = [name.clone()].into_iter().chain(register).collect();
            source.declared.push(Declared { set: request.set, binding, names });
            continue;
        };
        for &id in ids {
            module.bind(id, request.set, binding);
        }
        source.registers.extend(request.register.map(|register| ((request.set, binding), register)));
    }
    module.drop_dangling();
    (module.to_bytes(), source)
}

/// Drops the names that HLSL does not have. The binder hides one that starts with `@`.
fn name_block(module: &mut Editor, variable: Id, block: Id, declarations: &Declarations) {
    module.annotations.names.remove(&(block, None));
    if declarations.resource(module.name(variable)).is_some_and(|resource| resource.is_open) {
        // Like a block of GLSL that has no variable.
        let name = module.annotations.names.remove(&(variable, None));
        module.annotations.names.extend(name.map(|name| ((block, None), name)));
    } else if module.name(variable).ends_with(COUNTER) {
        module.annotations.names.insert((block, Some(0)), COUNTER.into());
    } else if module.part(block, 0).is_some_and(|member| module.global(member).0 == Op::TypeRuntimeArray) {
        module.annotations.names.insert((block, Some(0)), "@data".into());
    }
}

/// As in Direct3D, a resource with no register gets the first of its class that is free.
fn declared_requests(declarations: &Declarations) -> Vec<(String, Request)> {
    let mut requests = Vec::new();
    for resource in declarations.resources.iter().filter(|resource| !resource.binding.contains(&None)) {
        let Some(class) = resource.class else { continue };
        let (set, binding) = match (&resource.binding[..], resource.register) {
            ([Some(binding), set @ ..], _) => (set.first().copied().flatten().unwrap_or(0), Binding::Exactly(*binding)),
            (_, Some(number)) => (resource.space, Binding::OfRegister(number)),
            _ => (resource.space, Binding::Any),
        };
        let register = binding.number().map(|number| Register { class, number });
        requests.push((resource.name.clone(), class, Request { set, register, binding }));
    }
    for index in 0..requests.len() {
        let (_, class, Request { set, register, .. }) = requests[index];
        let is_free = |free: &Register| {
            requests.iter().all(|(.., request)| (request.set, request.register) != (set, Some(*free)))
        };
        requests[index].2.register = register.or_else(|| (0..).map(|number| Register { class, number }).find(is_free));
    }
    requests.into_iter().map(|(name, _, request)| (name, request)).collect()
}

/// For a buffer whose declaration we have not seen, its binding is taken for a register's number.
fn compilers_request(module: &Editor, variable: Id) -> Request {
    let get = |target, decoration| module.annotations.find(target, decoration);
    let [set, binding] =
        [Decoration::DescriptorSet, Decoration::Binding].map(|kind| get((variable, None), kind).unwrap_or(0));
    let targets = [(variable, None), (module.block_of(variable).unwrap_or(0), Some(0))];
    let (class, number) = match SHIFTS.iter().find(|(_, shift)| *shift == binding - binding % SPAN) {
        Some(&(class, _)) => (class, binding % SPAN),
        None if module.global(variable).1[2] == StorageClass::Uniform as u32 => ('b', binding),
        None if targets.iter().any(|&target| get(target, Decoration::NonWritable).is_some()) => ('t', binding),
        None => ('u', binding),
    };
    Request { set, register: Some(Register { class, number }), binding: Binding::OfRegister(number) }
}

impl Binding {
    fn number(self) -> Option<u32> {
        if let Binding::Exactly(number) | Binding::OfRegister(number) = self { Some(number) } else { None }
    }
}

/// As in dxc, a buffer that asks for no binding gets the first that is free. Registers that meet go above all others.
fn bindings(requests: &[(String, Request)], is_used: impl Fn(&str) -> bool) -> Vec<u32> {
    let place = |request: &Request| Some((request.set, request.binding.number()?));
    let mut taken: BTreeSet<(u32, u32)> = requests.iter().filter_map(|(_, request)| place(request)).collect();
    let mut first_free = |set| (0..).find(|&number| taken.insert((set, number))).unwrap_or(0);
    let mut numbers = Vec::from_iter(
        requests.iter().map(|(_, request)| request.binding.number().unwrap_or_else(|| first_free(request.set))),
    );
    let mut last = numbers.iter().copied().max().unwrap_or(0);
    // Two names for one register are one buffer.
    let mut moved = BTreeMap::new();
    for ((name, request), number) in requests.iter().zip(&mut numbers) {
        let meets = |(name, other): &(String, Request)| {
            is_used(name) && place(other) == place(request) && other.register != request.register
        };
        if matches!(request.binding, Binding::OfRegister(_)) && is_used(name) && requests.iter().any(meets) {
            *number =
                *moved.entry((place(request), request.register.map(|register| register.class))).or_insert_with(|| {
                    last = last.saturating_add(1);
                    last
                });
        }
    }
    numbers
}
