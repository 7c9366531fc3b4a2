//! Modules, and their specialization.

use std::fmt;
use std::sync::Arc;

use crate::binder::{Grid, Signature, SourceNames};
use gpufs_spirv::{Module, Specialization, text};
use gpufs_wire::Checks;

use crate::progress::with_progress;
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
            with_progress(|| self.object.directory.command("c"))?;
            self.compiled = true;
        }
        kernel(self.object.clone(), Signature::new(&program, position, &SourceNames::default()).into())
    }

    /// What the compiler and the shader's runs have had to say, a message a line.
    pub fn log(&self) -> Result<String> {
        self.object.directory.read("log")
    }
}

/// What to tell a shader's ctl before `c`. Only `check` has other subgroup sizes than its own, and heeds the rest.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    pub subgroup_size: Option<u32>,
    pub checks: Checks,
}

impl CompileOptions {
    fn commands(&self) -> impl Iterator<Item = String> {
        let Checks { allowed, is_robust, limits } = &self.checks;
        (self.subgroup_size.map(|lanes| format!("subgroup {lanes}")).into_iter())
            .chain(allowed.iter().map(|rule| format!("allow {rule}")))
            .chain(is_robust.then(|| "robust".into()))
            .chain(limits.map(|name| format!("limits {name}")))
    }
}

impl Device {
    /// For our own command and bindings, which have read the module already.
    /// `grid` is that of the first dispatch, if it is known, which then needs no second compile.
    #[doc(hidden)]
    pub fn compile(
        &self,
        spirv: &[u8],
        specialization: &Specialization,
        signature: &Arc<Signature>,
        options: &CompileOptions,
        grid: Option<Grid>,
    ) -> Result<Kernel> {
        let object = prepare(&self.session, spirv, specialization, options)?;
        let ends_inside =
            |items: [u32; 3]| (0..3).any(|axis| !items[axis].is_multiple_of(signature.workgroup_size[axis]));
        let is_partial = matches!(grid, Some(Grid::Invocations(items)) if ends_inside(items));
        with_progress(|| object.directory.command(if is_partial { "c partial" } else { "c" }))?;
        kernel(object, signature.clone())
    }
}

/// A shader that is ready for `c`.
pub(crate) fn prepare(
    session: &Arc<Session>,
    spirv: &[u8],
    specialization: &Specialization,
    options: &CompileOptions,
) -> Result<Arc<Object>> {
    let object = upload(session, spirv)?;
    specialization.iter().try_for_each(|(&id, &bits)| specialize(&object, id, bits))?;
    options.commands().try_for_each(|command| object.directory.command(&command).map(drop))?;
    Ok(object)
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
    let handle = handle_of(&shader, &signature.entry)?;
    Kernel::new(shader, handle, signature)
}

pub(crate) fn handle_of(shader: &Object, entry: &str) -> Result<u64> {
    let reply = shader.directory.command(&format!("kernel {}", word("entry point", entry)?))?;
    hexadecimal(&reply).ok_or_else(|| unexpected(&reply))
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
