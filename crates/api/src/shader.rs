//! Modules, and their specialization.

use std::fmt;
use std::sync::Arc;

use gpufs_spirv::{Module, Specialization, text};

use crate::session::{Object, Session, hexadecimal, unexpected, word};
use crate::value::to_bits;
use crate::{Error, Kernel, Result, Value};

/// A SPIR-V module on a device, from which kernels are made. They outlive it.
pub struct Shader {
    object: Arc<Object>,
    module: Module,
    specialization: Specialization,
    compiled: bool,
}

impl Shader {
    pub(crate) fn create(session: &Arc<Session>, spirv: &[u8]) -> Result<Self> {
        let module = text::to_binary(spirv).and_then(|binary| Module::parse(&binary)).map_err(Error::invalid)?;
        let object = session.create(format_args!("s"))?;
        object.directory.write("shader", spirv)?;
        Ok(Self { object, module, specialization: Specialization::new(), compiled: false })
    }

    /// The name of its directory in the file tree.
    pub fn id(&self) -> u32 {
        self.object.id
    }

    /// Sets a specialization constant, by its name or its id in decimal, for the kernels that are made from now on.
    pub fn specialize(&mut self, name: &str, value: impl Value) -> Result<&mut Self> {
        let constants = self.module.constants().map_err(Error::invalid)?;
        let found = constants.iter().find(|c| !name.is_empty() && c.name == name || name.parse() == Ok(c.id));
        let Some(constant) = found else {
            let known = constants.iter().map(|c| if c.name.is_empty() { c.id.to_string() } else { c.name.clone() });
            return Err(missing("the shader has no specialization constant", name, known));
        };
        if value.count() != 1 {
            return Err(Error::invalid(format_args!("{name} takes 1 value, not {}", value.count())));
        }
        value.each(&mut |number| self.specialize_bits(constant.id, to_bits(name, number, constant.scalar)?))?;
        Ok(self)
    }

    /// For our own bindings, which have read the module themselves.
    #[doc(hidden)]
    pub fn specialize_bits(&mut self, id: u32, bits: u64) -> Result<()> {
        self.object.directory.command(&format!("spec {id} {bits:#x}"))?;
        self.specialization.insert(id, bits);
        self.compiled = false;
        Ok(())
    }

    /// For our own bindings: the command `subgroup`, which only `check` has.
    #[doc(hidden)]
    pub fn set_subgroup_size(&mut self, lanes: u32) -> Result<()> {
        self.object.directory.command(&format!("subgroup {lanes}"))?;
        self.compiled = false;
        Ok(())
    }

    /// The kernel of an entry point. It compiles the module, unless that was done since the last `specialize`.
    pub fn kernel(&mut self, entry: &str) -> Result<Kernel> {
        let program = self.module.specialize(&self.specialization).map_err(Error::invalid)?;
        let entries = &program.interface().entries;
        let Some(found) = entries.iter().find(|known| known.name == entry) else {
            return Err(missing("the shader has no entry point", entry, entries.iter().map(|e| e.name.clone())));
        };
        if !self.compiled {
            self.object.directory.command("c")?;
            self.compiled = true;
        }
        let reply = self.object.directory.command(&format!("kernel {}", word("entry point", entry)?))?;
        let handle = hexadecimal(&reply).ok_or_else(|| unexpected(&reply))?;
        Kernel::new(self.object.clone(), handle, found.clone())
    }

    /// What the compiler and the shader's runs have had to say, a message a line.
    pub fn log(&self) -> Result<String> {
        self.object.directory.read("log")
    }
}

pub(crate) fn missing(problem: &str, name: impl fmt::Debug, known: impl Iterator<Item = String>) -> Error {
    let known = known.reduce(|list, name| format!("{list}, {name}")).unwrap_or_else(|| "none".into());
    Error::invalid(format_args!("{problem} {name:?} (it has: {known})"))
}

impl fmt::Debug for Shader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Shader").field("id", &self.object).finish_non_exhaustive()
    }
}
