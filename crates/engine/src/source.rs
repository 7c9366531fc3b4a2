//! What a shader is compiled from: a module's binary or its assembly text, and values for its specialization constants.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use gpufs_device::{Compiled, Context};
use gpufs_spirv::{Interface, Module, Scalar, SpecConstant, Specialization, text};

use crate::error::{Error, Result, check_count, check_size};
use crate::limits::{MAX_CONSTANTS, MAX_VALUE_BYTES};

/// Picks a specialization constant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    Id(u32),
    Name(String),
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "{id}"),
            Self::Name(name) => write!(f, "'{name}'"),
        }
    }
}

/// Shared and copied on write, so that parsing and compiling work on a snapshot, under no lock.
#[derive(Clone, Default)]
pub(crate) struct Source {
    bytes: Arc<Vec<u8>>,
    /// As the user wrote them: a value may come before the module that gives it a type, and outlasts that module.
    values: BTreeMap<u32, String>,
    /// With none, the device's own.
    pub subgroup_size: Option<u32>,
    /// Follows from `bytes`.
    constants: OnceLock<Arc<[SpecConstant]>>,
    /// Follows from `bytes` and `values`.
    interface: OnceLock<Arc<Interface>>,
}

impl Source {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn bytes_mut(&mut self) -> &mut Vec<u8> {
        self.constants.take();
        self.interface.take();
        Arc::make_mut(&mut self.bytes)
    }

    /// Checks a value as far as is possible now, and returns the id to keep it under.
    pub fn check_value(&self, constant: &Constant, value: &str) -> Result<u32> {
        check_size("a constant's value", value.len() as u64, MAX_VALUE_BYTES as u64)?;
        match constant {
            Constant::Id(id) => match self.constants().unwrap_or_default().iter().find(|known| known.id == *id) {
                Some(found) => bits(found, value).map(|_| *id),
                None => check_untyped(*id, value).map(|()| *id),
            },
            Constant::Name(name) => {
                let constants = self.constants()?;
                let found = constants.iter().find(|known| known.name == *name).ok_or_else(|| Error::NoConstant {
                    constant: constant.clone(),
                    known: constants.iter().map(label).collect(),
                })?;
                bits(found, value).map(|_| found.id)
            }
        }
    }

    pub fn check_room_for(&self, id: u32) -> Result<()> {
        let count = self.values.len() + usize::from(!self.values.contains_key(&id));
        check_count("specialization constants", count as u64, MAX_CONSTANTS as u64)
    }

    pub fn set_value(&mut self, id: u32, value: &str) {
        self.values.insert(id, value.into());
        self.interface.take();
    }

    pub fn interface(&self) -> Result<Arc<Interface>> {
        cached(&self.interface, || {
            let specialization = self.specialization()?;
            guarded(|| Ok(Arc::new(self.module()?.specialize(&specialization)?.interface().clone())))
        })
    }

    pub fn compile(&self, context: &dyn Context) -> Result<Compiled> {
        let specialization = self.specialization()?;
        let mut compiled = guarded(|| match self.subgroup_size {
            Some(lanes) => Ok(context.compile_for_subgroup(&self.binary()?, &specialization, lanes)?),
            None => Ok(context.compile(&self.binary()?, &specialization)?),
        })?;
        let unused = self.values.keys().filter(|id| !specialization.contains_key(id));
        compiled.log.extend(unused.map(|id| format!("no specialization constant {id}: its value is ignored")));
        Ok(compiled)
    }

    /// Empty while there is no module.
    pub fn text(&self) -> Result<String> {
        if self.bytes.is_empty() {
            return Ok(String::new());
        }
        guarded(|| Ok(text::disassemble(&self.binary()?, Default::default())?))
    }

    fn binary(&self) -> Result<Cow<'_, [u8]>> {
        Ok(text::to_binary(&self.bytes)?)
    }

    fn module(&self) -> Result<Module> {
        if self.bytes.is_empty() { Err(Error::NoModule) } else { Ok(Module::parse(&self.binary()?)?) }
    }

    fn constants(&self) -> Result<Arc<[SpecConstant]>> {
        cached(&self.constants, || guarded(|| Ok(self.module()?.constants()?.into())))
    }

    /// As in Vulkan, values for ids that the module lacks have no effect.
    fn specialization(&self) -> Result<Specialization> {
        if self.values.is_empty() {
            return Ok(Specialization::new());
        }
        let constants = self.constants()?;
        let chosen = constants.iter().filter_map(|constant| Some((constant, self.values.get(&constant.id)?)));
        chosen.map(|(constant, value)| Ok((constant.id, bits(constant, value)?))).collect()
    }
}

fn label(constant: &SpecConstant) -> String {
    if constant.name.is_empty() { constant.id.to_string() } else { format!("{} ({})", constant.id, constant.name) }
}

fn bits(constant: &SpecConstant, value: &str) -> Result<u64> {
    constant.scalar.parse(value).map_err(|cause| Error::BadConstant { constant: label(constant), cause })
}

/// With no constant to give the type, a value has to suit at least one.
fn check_untyped(id: u32, value: &str) -> Result<()> {
    match Scalar::Bool.parse(value).or_else(|_| Scalar::Float { bits: 64 }.parse(value)) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::BadConstant { constant: id.to_string(), cause }),
    }
}

/// Unlike `get_or_init`, blocks no other caller while it works.
fn cached<T: Clone>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some(value) = cell.get() {
        return Ok(value.clone());
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value).clone())
}

/// A module that trips a bug in the compiler costs one error, not a request that is never answered.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::CompilerPanic(message.unwrap_or("no message").into()))
    })
}
