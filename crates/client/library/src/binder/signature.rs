//! What an entry point takes, and which part of that a name means.

use std::collections::{BTreeMap, BTreeSet};

use gpufs_spirv::{Layout, Program, Scalar, SpecConstant, Type, ValueError};
use spirv::StorageClass;

use crate::binder::reads::Reads;
use crate::binder::slot::{Rank, places};
use crate::binder::usage::{Access, Dispatching, Usage};
use crate::binder::{Parameter, Register, Slot};

#[derive(Debug)]
pub struct Signature {
    pub entry: String,
    pub workgroup_size: [u32; 3],
    /// The buffers that the entry point uses, in the order of their bindings, and then its push constants.
    pub slots: Vec<Slot>,
    /// The names and numbers of its specialization constants and overrides.
    pub constants: Vec<String>,
    pub(crate) dispatching: Dispatching,
    declared: Vec<Declared>,
}

/// What a shader's source says, and its SPIR-V has forgotten.
#[derive(Clone, Debug, Default)]
pub struct SourceNames {
    /// By set and binding.
    pub registers: BTreeMap<(u32, u32), Register>,
    pub declared: Vec<Declared>,
    /// Constants that were fixed while compiling, by name and by number.
    pub overrides: Vec<String>,
}

/// A buffer of the shader, whether the entry point uses it or not.
#[derive(Clone, Debug)]
pub struct Declared {
    pub set: u32,
    pub binding: u32,
    pub names: Vec<String>,
}

#[derive(Debug)]
pub enum NameError {
    Unknown,
    /// It is a buffer that this entry point does without.
    Unused,
    Ambiguous(Vec<Parameter>),
    /// It starts well, but the slot has no such part.
    Path(ValueError),
}

impl Signature {
    /// `entry` is a position among the program's entry points.
    pub fn new(program: &Program, entry: usize, source: &SourceNames) -> Self {
        let (interface, usage) = (program.interface(), Usage::of(program, entry));
        let point = &interface.entries[entry];
        let accesses = accesses_by_place(program, &usage);
        let buffers = point.bindings.iter().map(|binding| (&binding.block, Some(binding)));
        let slots =
            buffers.chain(point.push.iter().map(|block| (block, None))).enumerate().map(|(at, (block, used))| {
                let place = used.map(|used| (used.set, used.binding));
                let register = place.and_then(|place| source.registers.get(&place).copied());
                Slot::new(
                    at,
                    block,
                    used,
                    register,
                    access(accesses.get(&place).map_or(&[], Vec::as_slice), used.and_then(|used| used.element)),
                )
            });
        let constants =
            source.overrides.iter().cloned().chain(interface.constants.iter().flat_map(SpecConstant::names));
        let mut signature = Self {
            entry: point.name.clone(),
            workgroup_size: point.workgroup_size,
            slots: slots.collect(),
            constants: constants.collect(),
            dispatching: usage.dispatching,
            declared: source.declared.iter().cloned().chain(declared_in(program)).collect(),
        };
        let names = own_names(&signature.slots);
        signature.slots.iter_mut().zip(names).for_each(|(slot, name)| slot.name = name);
        signature
    }

    /// The position of the slot that has this name. It allocates only to fail.
    pub fn slot(&self, name: &str) -> Result<usize, NameError> {
        let best = self.slots.iter().filter_map(|slot| slot.rank_of(name)).min().ok_or_else(|| self.unknown(name))?;
        let named = || self.slots.iter().filter(|slot| slot.rank_of(name) == Some(best)).map(|slot| &slot.whole);
        let only = named().next().filter(|_| named().nth(1).is_none());
        only.map(|only| only.slot).ok_or_else(|| NameError::Ambiguous(named().cloned().collect()))
    }

    /// A slot's contents by any of its names, or a member of any slot by its path.
    pub fn parameter(&self, name: &str) -> Result<Parameter, NameError> {
        self.find(name, |_| true)
    }

    /// The same, but push constants and uniforms hide data of the same name.
    pub fn setting(&self, name: &str) -> Result<Parameter, NameError> {
        match self.find(name, |slot| slot.role.is_parameters()) {
            Err(NameError::Unknown | NameError::Unused | NameError::Path(_)) => self.parameter(name),
            found => found,
        }
    }

    /// The push constants and uniforms of that name that are one number, such as `width`.
    pub fn numbers_named(&self, name: &str) -> impl Iterator<Item = Parameter> {
        let members = self.slots.iter().filter(|slot| slot.role.is_parameters()).filter_map(|s| s.member(name).ok());
        members.filter(|member| matches!(member.layout, Layout::Scalar(scalar) if scalar != Scalar::Bool))
    }

    fn find(&self, name: &str, among: impl Fn(&Slot) -> bool) -> Result<Parameter, NameError> {
        let (mut found, mut failure) = (Vec::new(), None);
        for slot in self.slots.iter().filter(|slot| among(slot)) {
            match slot.rank_of(name) {
                // A block that has a member of its own name must let that be set by itself.
                Some(rank) if rank < Rank::OnlyMember && slot.image.is_none() => {
                    found.push((rank, slot.member(name).unwrap_or_else(|_| slot.whole.clone())));
                }
                Some(rank) => found.push((rank, slot.whole.clone())),
                None if slot.holds(name) => match slot.member(name) {
                    Ok(member) => found.push((Rank::Member, member)),
                    Err(error) => failure = Some(NameError::Path(error)),
                },
                None => {}
            }
        }
        let best = found.iter().map(|&(rank, _)| rank).min();
        let best: Vec<Parameter> = found.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|it| it.1).collect();
        match <[Parameter; 1]>::try_from(best) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => Err(failure.unwrap_or_else(|| self.unknown(name))),
            Err(several) => Err(NameError::Ambiguous(several)),
        }
    }

    fn unknown(&self, name: &str) -> NameError {
        let is_within = |known: &String| {
            name.strip_prefix(known).is_some_and(|rest| matches!(rest.chars().next(), None | Some('.')))
        };
        let is_named = |buffer: &Declared| {
            let is_used = self.slots.iter().any(|slot| slot.place == Some((buffer.set, buffer.binding)));
            let mut names = buffer.names.iter().filter(|name| !name.is_empty());
            !is_used && (names.any(is_within) || places(buffer.set, buffer.binding).iter().any(|place| place == name))
        };
        if self.declared.iter().any(is_named) { NameError::Unused } else { NameError::Unknown }
    }
}

/// For each slot, the first of its names for which `Signature::slot` gives that very slot.
fn own_names(slots: &[Slot]) -> Vec<String> {
    let mut holders = BTreeMap::<&str, BTreeSet<_>>::new();
    for (index, slot) in slots.iter().enumerate() {
        slot.names
            .iter()
            .for_each(|(_, name)| _ = holders.entry(name).or_default().insert((slot.rank_of(name), index)));
    }
    let is_own = |name: &str, index| match Vec::from_iter(holders[name].iter().take(2))[..] {
        [best, next] => best.1 == index && best.0 < next.0,
        _ => true,
    };
    // Messages suggest flags with this name, and a shell would expand HLSL's `$Globals`.
    let own = |(index, slot): (usize, &Slot)| {
        slot.names.iter().map(|(_, name)| name).find(|name| !name.contains('$') && is_own(name, index)).cloned()
    };
    slots.iter().enumerate().map(own).map(Option::unwrap_or_default).collect()
}

/// What is done with the variables at each set and binding, and under `None` with the push constants.
fn accesses_by_place<'a>(program: &Program, usage: &'a Usage) -> BTreeMap<Option<(u32, u32)>, Vec<&'a Access>> {
    let mut accesses = BTreeMap::<_, Vec<_>>::new();
    for (&id, access) in &usage.variables {
        let Some(Ok(global)) = program.global(id) else { continue };
        let place = program.binding_kind(&global).and_then(|_| program.slot(id).ok());
        if place.is_some() || global.class == StorageClass::PushConstant {
            accesses.entry(place).or_default().push(access);
        }
    }
    accesses
}

fn access(accesses: &[&Access], element: Option<u32>) -> Access {
    let reads = match accesses[..] {
        [only] => element.map_or_else(|| only.reads.clone(), |element| only.reads.part(element)),
        // Several blocks on one binding each have a type of their own.
        _ => Reads::all(),
    };
    Access { reads, writes: accesses.iter().map(|access| access.writes).max().unwrap_or_default() }
}

fn declared_in(program: &Program) -> impl Iterator<Item = Declared> {
    program.globals().filter_map(|(id, global)| {
        let ((set, binding), names) = (program.slot(id).ok()?, program.annotations());
        program.binding_kind(&global).filter(|_| !matches!(program.ty(global.pointee), Ok(Type::Array { .. })))?;
        let names = [names.name(id), names.name(global.pointee), names.member_name(global.pointee, 0)];
        Some(Declared { set, binding, names: names.map(String::from).into() })
    })
}
