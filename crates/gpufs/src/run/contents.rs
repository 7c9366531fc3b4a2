//! What each buffer holds before the run: the files of `-i`, and over them the values of `--set`.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use gpufs_source::Setting;
use gpufs_spirv::{Layout, Scalar};

use super::args::Input;
use super::elements::member_name;
use super::failure::{Failure, Result, counted, note};
use super::files;
use super::format::{Data, Extent, Format};
use super::shader::{PUSH, Shader, Slot};

#[derive(Default)]
pub struct Contents {
    pub data: Data,
    /// The kind of file that filled it, if one did.
    pub file: Option<Format>,
    /// The offsets of the numbers that were set by name.
    set: BTreeSet<u64>,
}

impl Contents {
    pub fn is_given(&self) -> bool {
        self.file.is_some() || !self.set.is_empty()
    }

    fn set(&mut self, slot: &Slot, path: &str, values: &[&str]) -> Result<()> {
        let Data { bytes, extent } = &mut self.data;
        slot.block.set(path, values, bytes).map_err(Failure::usage)?;
        let member = slot.block.find(path).map_err(Failure::usage)?;
        self.set.insert(member.offset);
        member.layout.for_each_scalar(member.offset, &mut |offset, _| _ = self.set.insert(offset));
        if bytes.len() as u64 > extent.size {
            let elements = &slot.elements;
            let count = (bytes.len() as u64).saturating_sub(elements.offset).div_ceil(elements.stride);
            *extent = Extent::bytes(elements.fixed_size().map_or_else(|| elements.size_of(&[count]), Ok)?);
        }
        Ok(())
    }

    /// The names of the parameters that nothing has given a value.
    pub fn unset(&self, slot: &Slot) -> Vec<String> {
        let (Layout::Struct(members), false, None) = (&slot.elements.element, slot.elements.is_array, self.file) else {
            return Vec::new();
        };
        let members = members.iter().enumerate().filter(|(_, member)| {
            let start = slot.elements.offset + member.offset;
            self.set.range(start..start.saturating_add(member.layout.size())).next().is_none()
        });
        members.map(|(position, member)| member_name(member, position)).collect()
    }

    /// Gives a picture's size to the parameters `width` and `height`, unless they have values.
    pub fn fill_in_picture(&mut self, slot: &Slot, sides: [u32; 2]) -> Result<()> {
        ["width", "height"].into_iter().zip(sides).try_for_each(|(name, side)| self.fill_in(slot, name, side).map(drop))
    }

    /// Sets the parameter of that name if it is one number with no value, and says whether it was.
    pub fn fill_in(&mut self, slot: &Slot, name: &str, value: u32) -> Result<bool> {
        let Ok(member) = slot.block.find(name) else { return Ok(false) };
        let is_number = matches!(member.layout, Layout::Scalar(scalar) if scalar != Scalar::Bool);
        let is_free = is_number && self.file.is_none() && !self.set.contains(&member.offset);
        if is_free {
            self.set(slot, name, &[&value.to_string()]).map_err(|failure| failure.about(name))?;
        }
        Ok(is_free)
    }
}

/// The contents of each of the shader's slots.
pub fn gather(shader: &Shader, inputs: &[Input], settings: &[Setting]) -> Result<Vec<Contents>> {
    let mut all: Vec<Contents> = shader.slots.iter().map(|_| Contents::default()).collect();
    for Input { slot: name, path } in inputs {
        if shader.declares_unused(name) {
            note(format_args!("{} never uses {name}, so {} is not read", shader.entry, path.display()));
            continue;
        }
        let index = shader.slot(name)?;
        let slot = &shader.slots[index];
        if all[index].file.replace(Format::of(path)).is_some() {
            return Err(Failure::usage(format!("-i is given twice for {}", slot.name)));
        }
        all[index].data = load(slot, path)?;
        note_misfit(slot, path, all[index].data.extent.size);
    }
    for setting in settings.iter().filter(|setting| !shader.constants.contains(&setting.name)) {
        let values: Vec<&str> = setting.values.iter().map(String::as_str).collect();
        let about = |failure: Failure| failure.about(format_args!("--set {}", setting.name));
        let (index, path) = resolve(shader, &setting.name).map_err(about)?;
        all[index].set(&shader.slots[index], path, &values).map_err(about)?;
    }
    Ok(all)
}

pub fn load(slot: &Slot, path: &Path) -> Result<Data> {
    let data = Format::of(path).decode(files::read(path)?, &slot.elements);
    data.map_err(|failure| failure.about(format_args!("{} (for {})", path.display(), slot.name)))
}

fn note_misfit(slot: &Slot, path: &Path, size: u64) {
    let (elements, path, name) = (&slot.elements, path.display(), &slot.name);
    let (least, has) = (slot.block.size(), counted(size, "byte"));
    if size < least {
        note(format_args!("{path} has {has}, and the type of {name} takes {least}"));
    } else if elements.len.is_none() && size > elements.start_of(elements.count(size)) {
        note(format_args!(
            "{path} has {has}, which ends partway into an element of {name} ({} bytes each)",
            elements.stride
        ));
    }
}

/// The slot that a `--set` name lies in, and its path there. Parameters come before data of the same name.
fn resolve<'a>(shader: &Shader, name: &'a str) -> Result<(usize, &'a str)> {
    let first = name.split(['.', '[']).next().unwrap_or(name);
    let is_position = first.starts_with(|c: char| c.is_ascii_digit());
    let mut found: Vec<usize> = (0..shader.slots.len()).collect();
    found.retain(|&index| !is_position && shader.slots[index].block.find(first).is_ok());
    if found.iter().any(|&index| shader.slots[index].role.is_parameters()) {
        found.retain(|&index| shader.slots[index].role.is_parameters());
    }
    match (&found[..], name.split_once('.')) {
        (&[index], _) => Ok((index, name)),
        ([], Some((PUSH, path))) => Ok((shader.slot(PUSH)?, path)),
        ([], _) => Err(Failure::usage(format!("{} uses nothing of that name{}", shader.entry, settable(shader)))),
        _ => {
            let choices: Vec<String> =
                found.iter().map(|&index| format!("{}.{name}", shader.slots[index].name)).collect();
            Err(Failure::usage(format!("several blocks have it; say which: {}", choices.join(" or "))))
        }
    }
}

fn settable(shader: &Shader) -> String {
    let mut list = String::new();
    if !shader.constants.is_empty() {
        _ = write!(list, "\n  constants, by name or id: {}", shader.constants.join(", "));
    }
    shader.slots.iter().for_each(|slot| _ = write!(list, "\n  {slot}"));
    if list.is_empty() { list } else { format!("; it has:{list}") }
}
