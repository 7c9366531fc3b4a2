//! Shaders: loaded as plain Python values, which can be pickled, and compiled.

use std::path::PathBuf;

use gpufs_api::Kernel;
use gpufs_source::{Options, Setting, Shader};
use gpufs_spirv::{Binding, BindingKind, Block, Layout, Scalar};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{detached, load_exception};
use crate::owned::Owned;

#[pyclass(frozen, module = "gpufs._native")]
pub struct Code(Owned<(Kernel, gpufs_api::Shader)>);

impl Code {
    pub fn new(kernel: Kernel, shader: gpufs_api::Shader) -> Self {
        Self((kernel, shader).into())
    }

    pub fn kernel(&self) -> &Kernel {
        &self.0.0
    }
}

#[pymethods]
impl Code {
    fn log(&self, py: Python) -> PyResult<String> {
        detached(py, || self.0.1.log())
    }
}

#[pyfunction]
pub fn load<'py>(
    py: Python<'py>,
    source: &[u8],
    path: PathBuf,
    entry: Option<&str>,
    defines: Vec<String>,
    includes: Vec<PathBuf>,
    constants: Vec<(String, String)>,
) -> PyResult<Bound<'py, PyDict>> {
    let settings = Vec::from_iter(constants.into_iter().map(|(name, value)| Setting { name, values: vec![value] }));
    let warnings = Mutex::new(Vec::new());
    let options = Options {
        path: &path,
        name: &path.display().to_string(),
        language: None,
        entry,
        defines: &defines,
        includes: &includes,
        settings: &settings,
        warn: &|line| warnings.lock().push(line.to_owned()),
        scratch: |make| make(),
    };
    let shader = py.detach(|| Shader::load(source.into(), &options)).map_err(load_exception)?;

    let bindings = shader.entry.bindings.iter().map(|binding| describe_binding(py, binding, &shader));
    let module = PyDict::new(py);
    module.set_item("spirv", &shader.spirv)?;
    module.set_item("specialization", &shader.specialization)?;
    module.set_item("entry", &shader.entry.name)?;
    module.set_item("workgroup_size", <(u32, u32, u32)>::from(shader.entry.workgroup_size))?;
    module.set_item("has_barriers", shader.has_barriers())?;
    module.set_item("constants", &shader.constants)?;
    module.set_item("bindings", bindings.collect::<PyResult<Vec<_>>>()?)?;
    module.set_item("push", shader.entry.push.as_ref().map(|block| describe_block(py, block)).transpose()?)?;
    module.set_item("declared", Vec::from_iter(shader.declared.iter().flat_map(|buffer| &buffer.names)))?;
    module.set_item("warnings", &*warnings.lock())?;
    Ok(module)
}

fn describe_binding(py: Python, binding: &Binding, shader: &Shader) -> PyResult<Py<PyAny>> {
    let register = shader.registers.get(&(binding.set, binding.binding)).map(ToString::to_string);
    let (is_uniform, block) = (binding.kind == BindingKind::Uniform, describe_block(py, &binding.block)?);
    (binding.set, binding.label(), register, is_uniform, binding.writable, block).into_py_any(py)
}

fn describe_block(py: Python, block: &Block) -> PyResult<Py<PyAny>> {
    (&block.variable_name, &block.type_name, describe(py, &Layout::Struct(block.members.clone()))?).into_py_any(py)
}

/// Its text, its size, and then a dtype, a list of members, or the length, stride and element of an array.
fn describe(py: Python, layout: &Layout) -> PyResult<Py<PyAny>> {
    let array = |len: Option<u64>, stride: u64, element: &Layout| (len, stride, describe(py, element)?).into_py_any(py);
    let body = match *layout {
        Layout::Scalar(scalar) => {
            let kind = match scalar {
                Scalar::Float { .. } => 'f',
                Scalar::Signed { .. } => 'i',
                Scalar::Unsigned { .. } | Scalar::Bool => 'u',
            };
            format!("{kind}{}", scalar.size()).into_py_any(py)
        }
        Layout::Vector { scalar, len } => array(Some(len.into()), scalar.size(), &Layout::Scalar(scalar)),
        Layout::Matrix { scalar, columns, rows, stride, row_major: false } => {
            array(Some(columns.into()), stride, &Layout::Vector { scalar, len: rows })
        }
        Layout::Matrix { scalar, columns, rows, stride, row_major: true } => {
            let column = Layout::Array { element: Layout::Scalar(scalar).into(), len: Some(rows.into()), stride };
            array(Some(columns.into()), scalar.size(), &column)
        }
        Layout::Array { ref element, len, stride } => array(len, stride, element),
        Layout::Struct(ref members) => {
            let members = members.iter().map(|member| Ok((&member.name, member.offset, describe(py, &member.layout)?)));
            members.collect::<PyResult<Vec<_>>>()?.into_py_any(py)
        }
    };
    (layout.to_string(), layout.size(), body?).into_py_any(py)
}
