//! Which parameter each argument of a call means.

use std::sync::Arc;

use gpufs_library::binder::{self, Given, NameError, Signature, Slot};
use pyo3::prelude::*;

use crate::error::ArgumentError;
use crate::parameter::{Parameter, label, type_name};

/// For each slot, its parameters with the position of their values among the call's. Then `width` and `height`, where
/// those are left to the arrays, with their axes; their values follow the call's.
pub type Plan = (Vec<Vec<(Parameter, usize)>>, Vec<(Parameter, usize)>);

pub fn plan(py: Python, signature: &Arc<Signature>, positional: usize, names: &[String]) -> PyResult<Plan> {
    let storage = Vec::from_iter(signature.slots.iter().filter(|slot| !slot.role.is_parameters()));
    if positional > storage.len() {
        let (entry, count, all) = (&signature.entry, storage.len(), list(signature));
        let kinds =
            if storage.iter().any(|slot| slot.image.is_some()) { "buffers and images" } else { "storage buffers" };
        return Err(ArgumentError::new_err(format!(
            "{entry} has {count} {kinds}, and got {positional} arguments by position; give the rest by name:\n{all}"
        )));
    }
    let mut parts = vec![Vec::<(binder::Parameter, usize)>::new(); signature.slots.len()];
    let by_position = storage[..positional].iter().map(|slot| Ok(Some(slot.whole.clone())));
    for (position, found) in by_position.chain(names.iter().map(|name| find(py, signature, name))).enumerate() {
        let Some(parameter) = found? else { continue };
        let range = parameter.range();
        let overlaps =
            |other: &&(binder::Parameter, _)| other.0.offset < range.end && range.start < other.0.range().end;
        if let Some((other, _)) = parts[parameter.slot].iter().find(overlaps) {
            let also =
                if other.name == parameter.name { String::new() } else { format!(", since {} is too", other.name) };
            return Err(ArgumentError::new_err(format!("{} is given twice{also}", label(signature, &parameter))));
        }
        parts[parameter.slot].push((parameter, position));
    }
    let mut sides = Vec::new();
    for (side, axis) in signature.sides() {
        if unset(&signature.slots[side.slot], &parts[side.slot]).iter().any(|member| member.range() == side.range()) {
            parts[side.slot].push((side.clone(), positional + names.len() + sides.len()));
            sides.push((Parameter::new(signature, side), axis));
        }
    }
    let missing = signature.slots.iter().zip(&parts).flat_map(|(slot, parts)| unset(slot, parts));
    let missing = String::from_iter(
        missing.map(|member| format!("\n  {}: {}", label(signature, &member), type_name(signature, &member))),
    );
    if !missing.is_empty() {
        return Err(ArgumentError::new_err(format!("{} needs what was not given:{missing}", signature.entry)));
    }
    let wrap = |parts: Vec<_>| parts.into_iter().map(|(part, at)| (Parameter::new(signature, part), at)).collect();
    Ok((parts.into_iter().map(wrap).collect(), sides))
}

/// What the shader reads and has not been given. A storage buffer is needed for its results too, and so is its array.
fn unset(slot: &Slot, parts: &[(binder::Parameter, usize)]) -> Vec<binder::Parameter> {
    if parts.is_empty() && !slot.role.is_parameters() {
        return vec![slot.whole.clone()];
    }
    let mut given = Given::default();
    parts.iter().for_each(|(parameter, _)| given.add(parameter.range()));
    let (mut unset, elements) = (given.unset(slot), &slot.whole.elements);
    if !elements.header.is_empty() && !given.overlaps(&(elements.offset..u64::MAX)) {
        unset.retain(|member| member.offset < elements.offset);
        unset.extend(slot.member(&elements.name));
    }
    unset
}

/// `None` for a constant, and for a buffer that the entry point never uses.
pub fn find(py: Python, signature: &Signature, name: &str) -> PyResult<Option<binder::Parameter>> {
    if signature.constants.iter().any(|constant| constant == name) {
        return Ok(None);
    }
    Err(ArgumentError::new_err(match signature.parameter(name) {
        Ok(found) => return Ok(Some(found)),
        Err(NameError::Unused) => return Ok(None),
        Err(NameError::Path(error)) => error.to_string(),
        Err(NameError::Ambiguous(choices)) => {
            let full = choices.iter().map(|choice| match choice.is_whole {
                true => label(signature, choice),
                false => format!("{}.{name}", signature.slots[choice.slot].name),
            });
            format!("{name} could mean {}", Vec::from_iter(full).join(" or "))
        }
        Err(NameError::Unknown) => {
            let known = signature.slots.iter().flat_map(Slot::known_names).chain(signature.constants.iter().cloned());
            let close = py.import("difflib")?.call_method1("get_close_matches", (name, Vec::from_iter(known), 1))?;
            let close = close.extract::<Vec<String>>()?;
            let hint = match name {
                "device" => " (a device is chosen by Kernel(..., device=...))".into(),
                _ => String::from_iter(close.iter().map(|it| format!(" (did you mean {it}?)"))),
            };
            format!("{} has no parameter {name}{hint}; it takes:\n{}", signature.entry, list(signature))
        }
    }))
}

/// A line for each slot and each constant.
pub fn list(signature: &Signature) -> String {
    let slots = signature.slots.iter().map(|slot| format!("  {}: {}", label(signature, &slot.whole), slot.type_name()));
    let constants = signature.constants.iter().filter(|name| name.parse::<u32>().is_err());
    let lines = Vec::from_iter(slots.chain(constants.map(|name| format!("  {name}: constant"))));
    if lines.is_empty() { "  nothing".into() } else { lines.join("\n") }
}
