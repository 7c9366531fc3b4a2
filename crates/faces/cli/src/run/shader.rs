//! Loads a shader as the command line asks, and words the refusals of names as its flags.

use std::path::{Path, PathBuf};

use gpufs_languages::{Options, Setting, Shader};
use gpufs_library::binder::{Grid, NameError, Parameter, Role, Signature, Slot, UnknownGrid};
use gpufs_library::{CompileOptions, Device, ErrorKind, Kernel};

use super::args::{Compiling, input_name};
use super::failure::{Failure, Result};
use super::{files, temporary};
use crate::say;

pub fn load(path: &Path, args: &Compiling, settings: &[Setting]) -> Result<Shader> {
    let options = Options {
        path,
        name: &input_name(path),
        language: args.language,
        entry: args.entry.as_deref(),
        defines: &args.defines,
        includes: &args.includes,
        settings,
        warn: &|line| say(line),
        scratch: temporary::make,
    };
    Ok(Shader::load(files::read(path)?, &options)?)
}

/// `grid` is the one that it will run on, if that is known.
pub fn compile(device: &Device, shader: &Shader, options: &CompileOptions, grid: Option<Grid>) -> Result<Kernel> {
    let Shader { binary, specialization, signature } = shader;
    device.compile(&binary.spirv, specialization, signature, options, grid).map_err(|error| {
        let is_refusal = error.kind() == ErrorKind::InvalidInput || !signature.fits_in_packet();
        if is_refusal { Failure::refused(error).about(&binary.name) } else { error.into() }
    })
}

/// Sets all of the push constants, which are zero after `bytes`.
pub fn set_push(kernel: &mut Kernel, slot: &Slot, bytes: &[u8]) -> Result<()> {
    let mut push = bytes.to_vec();
    push.resize(slot.size() as usize, 0);
    Ok(kernel.set_bytes(0, &push).map(drop)?)
}

/// Asks for `-g`.
pub fn unknown_grid(unknown: &UnknownGrid, advice: &str) -> Failure {
    Failure::usage(format!("add -g X[,Y[,Z]]: {unknown}{advice}"))
}

/// Refuses an entry point for these slots, each with the flags that would bind it.
pub fn check_bound<'a>(signature: &Signature, missing: impl IntoIterator<Item = (&'a Slot, String)>) -> Result<()> {
    match String::from_iter(missing.into_iter().map(|(slot, flags)| format!("\n  {slot}\n    add {flags}"))) {
        lines if lines.is_empty() => Ok(()),
        lines => Err(Failure::usage(format!("{} uses what is not bound:{lines}", signature.entry))),
    }
}

/// The shader's file, which is at `path`, and those that it includes.
pub fn files(path: &Path, shader: &Shader) -> Vec<PathBuf> {
    let names = shader.binary.module.strings().filter(|name| *name != shader.binary.name);
    let included = names.map(|name| path.parent().unwrap_or(path).join(name)).filter(|path| path.is_file());
    [path.into()].into_iter().chain(included).collect()
}

/// The slot that `name` stands for.
pub fn slot<'a>(signature: &'a Signature, name: &str) -> Result<&'a Slot> {
    let problem = match signature.slot(name) {
        Ok(index) => return Ok(&signature.slots[index]),
        Err(NameError::Unused) => format!("{} never uses {name}", signature.entry),
        Err(NameError::Ambiguous(_)) => format!("{name} could mean several buffers"),
        Err(_) => format!("the shader has no buffer {name}"),
    };
    let none = if signature.slots.is_empty() { " none" } else { ":" };
    Err(Failure::usage(format!("{problem}; it uses{none}{}", list(signature))))
}

/// The same, for one that a file can fill.
pub fn data_slot<'a>(signature: &'a Signature, name: &str) -> Result<&'a Slot> {
    let is_sampler = || Failure::usage(format!("{name} is a sampler, which has no file; use --sampler {name}=WORDS"));
    Some(slot(signature, name)?).filter(|slot| slot.role != Role::Sampler).ok_or_else(is_sampler)
}

/// What `--set` means by `name`, which is no constant's.
pub fn setting(signature: &Signature, name: &str) -> Result<Parameter> {
    signature.setting(name).map_err(|error| match error {
        NameError::Path(error) => Failure::usage(error),
        NameError::Ambiguous(members) => {
            let choices = members.iter().map(|member| format!("{}.{name}", signature.slots[member.slot].name));
            Failure::usage(format!("several blocks have it; say which: {}", Vec::from_iter(choices).join(" or ")))
        }
        NameError::Unknown | NameError::Unused => {
            let constants = Some(signature.constants.join(", ")).filter(|names| !names.is_empty());
            let constants = constants.map(|names| format!("\n  constants, by name or id: {names}"));
            let all = constants.unwrap_or_default() + &list(signature);
            let has = if all.is_empty() { "" } else { "; it has:" };
            Failure::usage(format!("{} uses nothing of that name{has}{all}", signature.entry))
        }
    })
}

/// A line for each slot.
pub fn list(signature: &Signature) -> String {
    signature.slots.iter().map(|slot| format!("\n  {slot}")).collect()
}

/// The flags that would give these members their values.
pub fn set_flags(signature: &Signature, members: &[Parameter]) -> String {
    let flag = |member: &Parameter| {
        let slot = &signature.slots[member.slot];
        let qualified = if member.is_whole { slot.name.clone() } else { format!("{}.{}", slot.name, member.name) };
        let name = &member.name;
        let is_own =
            !signature.constants.contains(name) && signature.setting(name).is_ok_and(|it| it.slot == member.slot);
        format!("--set {}=VALUE", if is_own { name } else { &qualified })
    };
    Vec::from_iter(members.iter().map(flag)).join(" ")
}

/// The flags that would bind a storage buffer.
pub fn buffer_flags(slot: &Slot) -> String {
    let (name, size) =
        (&slot.name, if slot.whole.elements.len.is_some() || slot.image.is_some() { "" } else { ":SIZE" });
    match slot.role {
        Role::WriteOnly => format!("-o {name}=FILE{size}, or --print {name}{size}"),
        Role::ReadWrite => format!("-i {name}=FILE, -o {name}=FILE{size} or both"),
        _ => format!("-i {name}=FILE"),
    }
}
