//! What a shader is compiled from: a module's binary or its assembly text, and values for its specialization constants.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use gpufs_device::{BuildRequest, Cancel, Checks, Compiled, unwind};
use gpufs_limits::{Account, Charge, Limit};
use gpufs_spirv::{Interface, Layout, Member, Module, Program, Scalar, SpecConstant, Specialization, text};

use crate::Port;
use crate::error::{Error, Result, check_count, check_size};
use crate::limits::{MAX_CONSTANTS, MAX_NAME_BYTES, MAX_VALUE_BYTES};

/// A parsed module takes about this many times the bytes of its binary.
const PARSED: usize = 16;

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

/// A module's interface, which can be far larger than the module.
pub struct Reflection {
    interface: Interface,
    _charge: Charge,
}

impl Reflection {
    fn of(program: &Program, account: &Account) -> Result<Arc<Self>> {
        let interface = program.interface().clone();
        Ok(Arc::new(Self { _charge: account.overhead(weight(&interface))?, interface }))
    }
}

impl Deref for Reflection {
    type Target = Interface;

    fn deref(&self) -> &Interface {
        &self.interface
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
    pub checks: Checks,
    /// Follows from `bytes`.
    constants: OnceLock<Arc<[SpecConstant]>>,
    /// Follows from `bytes` and `values`.
    interface: OnceLock<Arc<Reflection>>,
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
    pub fn check_value(&self, account: &Account, constant: &Constant, value: &str) -> Result<u32> {
        check_size("a constant's value", value.len() as u64, MAX_VALUE_BYTES as u64)?;
        match constant {
            Constant::Id(id) => {
                match self.constants(account).unwrap_or_default().iter().find(|known| known.id == *id) {
                    Some(found) => bits(found, value).map(|_| *id),
                    None => check_untyped(*id, value).map(|()| *id),
                }
            }
            Constant::Name(name) => {
                let constants = self.constants(account)?;
                let found = constants.iter().find(|known| known.name == *name).ok_or_else(|| Error::NoConstant {
                    constant: constant.clone(),
                    known: constants.iter().map(label).collect(),
                })?;
                bits(found, value).map(|_| found.id)
            }
        }
    }

    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn check_room_for(&self, id: u32) -> Result<()> {
        let count = self.values.len() + usize::from(!self.values.contains_key(&id));
        check_count("specialization constants", count as u64, MAX_CONSTANTS as u64)
    }

    pub fn set_value(&mut self, id: u32, value: &str) {
        self.values.insert(id, value.into());
        self.interface.take();
    }

    pub fn interface(&self, account: &Account) -> Result<Arc<Reflection>> {
        cached(&self.interface, || {
            let specialization = self.specialization(account)?;
            self.enter_gate(account, || Reflection::of(&self.module()?.specialize(&specialization)?, account))
        })
    }

    /// It parses the module once, for its interface and for the device.
    pub fn compile(
        &self,
        port: &Port,
        purpose: gpufs_device::Purpose,
        cancel: &Cancel,
    ) -> Result<(Arc<Reflection>, Compiled)> {
        let (specialization, subgroup_size) = (&self.specialization(&port.account)?, self.subgroup_size);
        let _charge = self.charge_for_parsing(&port.account)?;
        let _permit = port.account.compiling.acquire(cancel).ok_or(gpufs_device::Error::Cancelled)?;
        catch(|| {
            let spirv = &self.binary()?;
            let program = &Module::parse(spirv)?.specialize(specialization)?;
            let interface = cached(&self.interface, || Reflection::of(program, &port.account))?;
            let checks = &self.checks;
            let request = BuildRequest { spirv, specialization, program, subgroup_size, checks, purpose, cancel };
            let mut compiled = port.context.build(&request)?;
            let unused = self.values.keys().filter(|id| !specialization.contains_key(id));
            compiled.log.extend(unused.map(|id| format!("no specialization constant {id}: its value is ignored")));
            Ok((interface, compiled))
        })
    }

    /// Empty while there is no module.
    pub fn text(&self, account: &Account) -> Result<String> {
        if self.bytes.is_empty() {
            return Ok(String::new());
        }
        let room = account.meter(Limit::Memory).room() as usize;
        self.enter_gate(account, || Ok(text::disassemble_within(&self.binary()?, Default::default(), room)?))
    }

    fn binary(&self) -> Result<Cow<'_, [u8]>> {
        if self.bytes.is_empty() { Err(Error::NoModule) } else { Ok(text::to_binary(&self.bytes)?) }
    }

    fn module(&self) -> Result<Module> {
        Ok(Module::parse(&self.binary()?)?)
    }

    fn charge_for_parsing(&self, account: &Account) -> Result<Charge> {
        Ok(account.overhead(PARSED * self.bytes.len())?)
    }

    /// For work that parses the module. It takes a bounded time, so the wait for a turn does too.
    fn enter_gate<T>(&self, account: &Account, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _charge = self.charge_for_parsing(account)?;
        let _permit = account.rendering.acquire(&account.closed).ok_or(Error::UserDeleted)?;
        catch(work)
    }

    fn constants(&self, account: &Account) -> Result<Arc<[SpecConstant]>> {
        cached(&self.constants, || self.enter_gate(account, || Ok(self.module()?.constants()?.into())))
    }

    /// As in Vulkan, values for ids that the module lacks have no effect.
    fn specialization(&self, account: &Account) -> Result<Specialization> {
        if self.values.is_empty() {
            return Ok(Specialization::new());
        }
        let constants = self.constants(account)?;
        let chosen = constants.iter().filter_map(|constant| Some((constant, self.values.get(&constant.id)?)));
        chosen.map(|(constant, value)| Ok((constant.id, bits(constant, value)?))).collect()
    }
}

/// About how much memory it takes up.
fn weight(interface: &Interface) -> usize {
    fn of_layout(layout: &Layout) -> usize {
        match layout {
            Layout::Struct(members) => of_members(members),
            Layout::Array { element, .. } => size_of::<Layout>() + of_layout(element),
            _ => 0,
        }
    }
    fn of_members(members: &[Member]) -> usize {
        members.iter().map(|member| size_of::<Member>() + member.name.len() + of_layout(&member.layout)).sum()
    }
    let blocks =
        interface.entries.iter().flat_map(|entry| entry.bindings.iter().map(|used| &used.block).chain(&entry.push));
    let named_things = interface.entries.len() + interface.constants.len() + blocks.clone().count();
    named_things * MAX_NAME_BYTES + blocks.map(|block| of_members(&block.members)).sum::<usize>()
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
fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    unwind::catch(|| Ok(work()))?
}
