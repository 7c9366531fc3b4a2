//! Shaders: loaded, which can be pickled, and compiled.

use std::path::PathBuf;

use gpufs_languages::{Binary, Options, Setting};
use gpufs_library::Kernel;
use gpufs_library::binder::{Array, Declared, Grid, Register, SourceNames};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::error::{ArgumentError, detached, load_exception};
use crate::numbers::literal;
use crate::owned::Owned;
use crate::parameter::Parameter;
use crate::plan;

/// The counts along x, y and z, and whether they are of workgroups and not of invocations.
pub type Counts = (u32, u32, u32, bool);
/// An array in a storage buffer, and how its elements are arranged.
type Shaped<'py> = (Bound<'py, Parameter>, Vec<u64>);
/// Registers, declared buffers and overrides.
type Names = (Vec<(u32, u32, char, u32)>, Vec<(u32, u32, Vec<String>)>, Vec<String>);

#[pyclass(frozen, module = "gpufs._native")]
pub struct Code(pub Owned<Kernel>);

#[pymethods]
impl Code {
    fn log(&self, py: Python) -> PyResult<String> {
        detached(py, || self.0.log())
    }
}

pub fn rule(text: &str) -> PyResult<gpufs_wire::Rule> {
    text.parse().map_err(|error: gpufs_wire::ChecksError| ArgumentError::new_err(error.to_string()))
}

#[pyfunction]
pub fn check_rule(text: &str) -> PyResult<()> {
    rule(text).map(drop)
}

/// An entry point, with its constants chosen.
#[pyclass(frozen, module = "gpufs._native")]
pub struct Shader(pub gpufs_languages::Shader);

#[pymethods]
impl Shader {
    /// From what `state` gave, with the constants' defaults.
    #[new]
    fn new(py: Python, name: &str, spirv: &[u8], entry: &str, names: Names) -> PyResult<Self> {
        let (registers, declared, overrides) = names;
        let registers =
            registers.into_iter().map(|(set, binding, class, number)| ((set, binding), Register { class, number }));
        let declared = declared.into_iter().map(|(set, binding, names)| Declared { set, binding, names });
        let names = SourceNames { registers: registers.collect(), declared: declared.collect(), overrides };
        let restore =
            || gpufs_languages::Shader::specialize(Binary::parse(name, spirv.into(), names)?, Some(entry), &[]);
        py.detach(restore).map(Self).map_err(load_exception)
    }

    fn state<'py>(&self, py: Python<'py>) -> (&str, Bound<'py, PyBytes>, &str, Names) {
        let Binary { name, spirv, names: SourceNames { registers, declared, overrides }, .. } = &*self.0.binary;
        let registers =
            registers.iter().map(|(&(set, binding), register)| (set, binding, register.class, register.number));
        let declared = declared.iter().map(|buffer| (buffer.set, buffer.binding, buffer.names.clone()));
        (name, PyBytes::new(py, spirv), self.entry(), (registers.collect(), declared.collect(), overrides.clone()))
    }

    /// The same module with other values for its specialization constants. Overrides take a new `load`.
    fn specialize(&self, py: Python, constants: Vec<(String, Bound<PyAny>)>) -> PyResult<Self> {
        let (binary, settings) = (self.0.binary.clone(), settings(constants)?);
        let specialize = || gpufs_languages::Shader::specialize(binary, Some(self.entry()), &settings);
        py.detach(specialize).map(Self).map_err(load_exception)
    }

    #[getter]
    fn entry(&self) -> &str {
        &self.0.signature.entry
    }

    #[getter]
    fn workgroup_size(&self) -> (u32, u32, u32) {
        self.0.signature.workgroup_size.into()
    }

    #[getter]
    fn constants(&self) -> Vec<String> {
        self.0.signature.constants.clone()
    }

    #[getter]
    fn has_overrides(&self) -> bool {
        !self.0.binary.names.overrides.is_empty()
    }

    /// The whole contents of each slot.
    fn slots(&self) -> Vec<Parameter> {
        self.0.signature.slots.iter().map(|slot| Parameter::new(&self.0.signature, slot.whole.clone())).collect()
    }

    /// `None` for what a call may name, and the entry point does not take: a constant, or a buffer that it never uses.
    fn find(&self, py: Python, name: &str) -> PyResult<Option<Parameter>> {
        Ok(plan::find(py, &self.0.signature, name)?.map(|found| Parameter::new(&self.0.signature, found)))
    }

    fn plan(&self, py: Python, positional: usize, names: Vec<String>) -> PyResult<plan::Plan> {
        plan::plan(py, &self.0.signature, positional, &names)
    }

    /// The grid for `invocations`.
    fn exactly(&self, invocations: [u32; 3]) -> Counts {
        counts(self.0.signature.exactly(invocations))
    }

    fn default_grid(&self, arrays: Vec<Shaped>) -> PyResult<Counts> {
        let grid = self.0.signature.default_grid(&shaped(arrays), None);
        grid.map(counts).map_err(|unknown| ArgumentError::new_err(format!("add invocations= or groups=: {unknown}")))
    }

    /// The width and the height that the arrays have, if they say.
    fn sides(&self, arrays: Vec<Shaped>) -> Option<[u32; 2]> {
        self.0.signature.sides_of(&shaped(arrays))
    }

    fn __str__(&self) -> String {
        plan::list(&self.0.signature)
    }
}

/// The shader that the files make together, and its compiler's warnings.
#[pyfunction]
pub fn load(
    py: Python,
    files: Vec<(PathBuf, PyBackedBytes)>,
    language: Option<&str>,
    entry: Option<&str>,
    defines: Vec<String>,
    includes: Vec<PathBuf>,
    constants: Vec<(String, Bound<PyAny>)>,
) -> PyResult<(Shader, Vec<String>)> {
    let warnings = Mutex::new(Vec::new());
    let language = language.map(str::parse).transpose();
    let files = Vec::from_iter(files.iter().map(|(path, bytes)| (&**path, &**bytes)));
    let options = Options {
        path: files.last().ok_or_else(|| ArgumentError::new_err("a shader needs at least one source"))?.0,
        name: &Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string())).join(" + "),
        language: language.map_err(|error| ArgumentError::new_err(format!("language: {error}")))?,
        entry,
        defines: &defines,
        includes: &includes,
        settings: &settings(constants)?,
        warn: &|line| warnings.lock().push(line.to_owned()),
        scratch: |make| make(),
    };
    let shader = py.detach(|| gpufs_languages::Shader::load_files(&files, &options)).map_err(load_exception)?;
    Ok((Shader(shader), warnings.into_inner()))
}

fn settings(constants: Vec<(String, Bound<PyAny>)>) -> PyResult<Vec<Setting>> {
    let setting = |(name, value): (String, Bound<PyAny>)| match literal(&value) {
        Some(literal) => Ok(Setting { name, values: vec![literal] }),
        None => Err(ArgumentError::new_err(format!("the constant {name} takes one number, not {}", value.repr()?))),
    };
    constants.into_iter().map(setting).collect()
}

fn shaped(arrays: Vec<Shaped>) -> Vec<Array> {
    arrays.into_iter().map(|(parameter, shape)| Array::new(&parameter.get().inner, shape)).collect()
}

fn counts(grid: Grid) -> Counts {
    let (Grid::Workgroups([x, y, z]) | Grid::Invocations([x, y, z])) = grid;
    (x, y, z, matches!(grid, Grid::Workgroups(_)))
}
