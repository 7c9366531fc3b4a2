//! What each buffer holds before the run: the files of `-i`, and over them the values of `--set`.

use std::path::{Path, PathBuf};

use gpufs_languages::Setting;
use gpufs_library::binder::{NameError, Parameter, Role, Signature, Slot, Values};
use gpufs_spirv::Literal;
use gpufs_texture::ImageType;

use super::args::{Input, input_name};
use super::failure::{Failure, Result, counted, note};
use super::format::{Data, Extent, Format};
use super::{files, image, shader};

#[derive(Default)]
pub struct Contents {
    pub values: Values,
    pub extent: Extent,
    pub file: Option<File>,
}

/// The file that filled a buffer.
pub struct File {
    pub path: PathBuf,
    pub format: Format,
    /// What it has that the buffer does not, such as `the column name`.
    pub left_out: Option<String>,
}

impl Contents {
    pub fn is_given(&self) -> bool {
        self.file.is_some() || !self.values.given.is_empty()
    }

    /// That of its file, for an image slot that declares none.
    pub fn format(&self, ty: &ImageType) -> Option<gpufs_texture::Format> {
        let is_picture = self.file.as_ref().is_some_and(|file| file.format.is_picture());
        self.extent.format.or(is_picture.then(|| image::picture_format(ty, self.extent.has_16_bits)))
    }

    /// The bytes that its buffer needs at least.
    pub fn size(&self) -> u64 {
        self.extent.size.max(self.values.bytes.len() as u64)
    }

    fn set(&mut self, slot: &Slot, parameter: &Parameter, literals: &[Literal]) -> Result<()> {
        self.values.set(parameter, literals).map_err(Failure::usage)?;
        let (elements, len) = (&slot.whole.elements, self.values.bytes.len() as u64);
        if len > self.extent.size {
            let count = len.saturating_sub(elements.offset).div_ceil(elements.stride);
            self.extent = Extent::bytes(elements.fixed_size().or(elements.size_of(&[count])).unwrap_or(len));
        }
        Ok(())
    }

    /// Sets a number unless it has a value, and says whether it did.
    pub fn fill_in(&mut self, parameter: &Parameter, value: u32) -> Result<bool> {
        let filled = self.values.fill_in(parameter, Literal::Integer(value.into()));
        filled.map_err(|error| Failure::usage(error).about(&parameter.name))
    }

    /// The members that the shader reads and that have no value. What it writes starts as zeroes.
    pub fn unset(&self, slot: &Slot) -> Vec<Parameter> {
        let is_needed = slot.role.is_parameters() || self.is_given() && !slot.is_written();
        let mut unset = if is_needed { self.values.given.unset(slot) } else { Vec::new() };
        // An array with no length may be empty.
        unset.retain(|member| member.elements.len.is_some());
        unset
    }

    /// Refuses a file that ends before the last number that the shader reads.
    pub fn check_long_enough(&self, slot: &Slot) -> Result<()> {
        let (Some(file), len) = (&self.file, self.values.bytes.len() as u64) else { return Ok(()) };
        let (path, has, name) = (input_name(&file.path), counted(len, "byte"), &slot.name);
        if len < slot.bytes_read && !slot.is_written() {
            return Err(Failure::usage(format!(
                "{path} gives {has}, and the shader reads {} of {name}",
                slot.bytes_read
            )));
        } else if len < slot.size() && !slot.role.is_parameters() {
            note(format_args!("{path} gives {has}, and the type of {name} takes {}", slot.size()));
        }
        Ok(())
    }
}

/// The contents of each of the signature's slots.
pub fn gather(signature: &Signature, inputs: &[Input], settings: &[Setting]) -> Result<Vec<Contents>> {
    let mut all: Vec<Contents> = signature.slots.iter().map(|_| Contents::default()).collect();
    for input @ Input { slot: name, path, .. } in inputs {
        if let Err(NameError::Unused) = signature.slot(name) {
            note(format_args!("{} never uses {name}, so {} is not read", signature.entry, path.display()));
            continue;
        }
        let slot = shader::data_slot(signature, name)?;
        if all[slot.whole.slot].file.is_some() {
            return Err(Failure::usage(format!("a file is given twice for {}", slot.name)));
        }
        let (format, Data { bytes, extent, left_out }) = load(slot, input, Format::decode)?;
        let file = Some(File { path: path.clone(), format, left_out });
        all[slot.whole.slot] = Contents { values: bytes.into(), extent, file };
    }
    for Setting { name, values } in settings.iter().filter(|setting| !signature.constants.contains(&setting.name)) {
        let about = |failure: Failure| failure.about(format_args!("--set {name}"));
        let parameter = shader::setting(signature, name).map_err(about)?;
        let slot = &signature.slots[parameter.slot];
        if slot.role == Role::Sampler {
            return Err(about(Failure::usage(format!("it is a sampler; use --sampler {name}=WORDS"))));
        }
        let hinted = |failure: Failure| match &values[..] {
            [Literal::Text(text)] if Path::new(text).is_file() => {
                let hint = format!("--set reads no file; -i {0}={text} fills all of {0} from one", slot.name);
                Failure::new(failure.kind, format!("{}\n  {hint}", failure.message))
            }
            _ => failure,
        };
        slot.image.map(|ty| image::known_format(slot, &ty)).transpose().map_err(hinted)?;
        all[parameter.slot].set(slot, &parameter, values).map_err(about).map_err(hinted)?;
    }
    Ok(all)
}

pub fn load(slot: &Slot, input: &Input, decode: fn(Format, Vec<u8>, &Slot) -> Result<Data>) -> Result<(Format, Data)> {
    let file = files::read(&input.path)?;
    let format = input.format.map_or_else(|| Format::of_input(&input.path, &file), Ok)?;
    let about = |failure: Failure| failure.about(format_args!("{} (for {})", input_name(&input.path), slot.name));
    Ok((format, decode(format, file, slot).map_err(about)?))
}
