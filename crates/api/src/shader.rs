//! Modules, and their specialization.

use std::fmt;
use std::sync::Arc;

use gpufs_binder::{Signature, SourceNames};
use gpufs_spirv::{Module, Specialization, text};

use crate::session::{Object, Session, hexadecimal, unexpected, word};
use crate::value::to_bits;
use crate::{Device, Error, Kernel, Result, Value};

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
        Ok(Self { object: upload(session, spirv)?, module, specialization: Specialization::new(), compiled: false })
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
        value.each(&mut |literal| {
            let bits = to_bits(name, &literal, constant.scalar)?;
            specialize(&self.object, constant.id, bits)?;
            self.specialization.insert(constant.id, bits);
            self.compiled = false;
            Ok(())
        })?;
        Ok(self)
    }

    /// The kernel of an entry point. It compiles the module, unless that was done since the last `specialize`.
    pub fn kernel(&mut self, entry: &str) -> Result<Kernel> {
        let program = self.module.specialize(&self.specialization).map_err(Error::invalid)?;
        let entries = &program.interface().entries;
        let Some(position) = entries.iter().position(|known| known.name == entry) else {
            return Err(missing("the shader has no entry point", entry, entries.iter().map(|e| e.name.clone())));
        };
        if !self.compiled {
            self.object.directory.command("c")?;
            self.compiled = true;
        }
        kernel(self.object.clone(), Signature::new(&program, position, &SourceNames::default()).into())
    }

    /// What the compiler and the shader's runs have had to say, a message a line.
    pub fn log(&self) -> Result<String> {
        self.object.directory.read("log")
    }
}

impl Device {
    /// For our own command and bindings, which have read the module already. Only `check` takes a `subgroup_size`.
    #[doc(hidden)]
    pub fn compile(
        &self,
        spirv: &[u8],
        specialization: &Specialization,
        signature: &Arc<Signature>,
        subgroup_size: Option<u32>,
    ) -> Result<Kernel> {
        let object = upload(&self.session, spirv)?;
        specialization.iter().try_for_each(|(&id, &bits)| specialize(&object, id, bits))?;
        if let Some(lanes) = subgroup_size {
            object.directory.command(&format!("subgroup {lanes}"))?;
        }
        object.directory.command("c")?;
        kernel(object, signature.clone())
    }
}

fn upload(session: &Arc<Session>, spirv: &[u8]) -> Result<Arc<Object>> {
    let object = session.create(format_args!("s"))?;
    object.directory.write("shader", spirv)?;
    Ok(object)
}

fn specialize(shader: &Object, id: u32, bits: u64) -> Result<()> {
    shader.directory.command(&format!("spec {id} {bits:#x}")).map(drop)
}

fn kernel(shader: Arc<Object>, signature: Arc<Signature>) -> Result<Kernel> {
    let reply = shader.directory.command(&format!("kernel {}", word("entry point", &signature.entry)?))?;
    let handle = hexadecimal(&reply).ok_or_else(|| unexpected(&reply))?;
    Kernel::new(shader, handle, signature)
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
