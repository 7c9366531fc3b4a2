//! An open device.

use gpufs_library::{BusAddress, CompileOptions, Device, ErrorKind, Options};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::error::{GoneError, ShaderError, detached, exception};
use crate::memory::{Address, Memory};
use crate::owned::Owned;
use crate::queue::Queue;
use crate::shader::{Code, Shader};

#[pyclass(frozen, module = "gpufs._native")]
pub struct Connection(Owned<Device>);

#[pymethods]
impl Connection {
    /// With no `server` the device is in this process, unless `shared` asks for the one that is started on demand.
    #[new]
    fn new(
        py: Python,
        device: &str,
        server: Option<&str>,
        shared: bool,
        threads: usize,
        token: Option<&str>,
    ) -> PyResult<Self> {
        let options = match server {
            Some(address) => Options::new().connect(address),
            None if shared => Options::shared(),
            None => Options::new(),
        };
        let options = token.into_iter().fold(options, Options::token);
        detached(py, || options.device(device).threads(threads).open()).map(|device| Self(device.into()))
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn warning(&self) -> Option<&str> {
        self.0.capabilities().warning.as_deref()
    }

    fn binding_alignment(&self) -> u64 {
        self.0.capabilities().binding_alignment
    }

    fn is_discrete(&self) -> bool {
        self.0.capabilities().gpu_type == Some(gpufs_wire::GpuType::Discrete)
    }

    fn gpu_uuid(&self) -> Option<&str> {
        self.0.capabilities().gpu_uuid.as_deref()
    }

    fn is_alive(&self) -> bool {
        self.0.is_connected()
    }

    /// Returns the address at which other processes reach a device that this one serves.
    fn listen(&self, py: Python) -> PyResult<String> {
        detached(py, || self.0.listen())
    }

    fn info(&self, py: Python, key: &str) -> PyResult<Option<String>> {
        detached(py, || self.0.info(key))
    }

    fn allocate(&self, py: Python, size: usize, host: bool) -> PyResult<Memory> {
        Ok(Memory(detached(py, || if host { self.0.host_buffer(size) } else { self.0.buffer(size) })?.into()))
    }

    fn lookup(&self, py: Python, name: &str) -> PyResult<Address> {
        detached(py, || self.0.lookup(name)).map(|found| (found.size, found.surface, found.marker))
    }

    fn window(&self, py: Python, address: Address, maps: bool) -> PyResult<Memory> {
        let address = BusAddress::new(address.0, address.1, address.2);
        let window = py.detach(|| if maps { self.0.window(address) } else { self.0.unmapped_window(address) });
        window.map(|window| Memory(window.into())).map_err(|error| match error.kind() {
            ErrorKind::NotFound => GoneError::new_err(error.to_string()),
            _ => exception(error),
        })
    }

    /// `None` unless the device can work on this process's own memory.
    fn caller(&self) -> PyResult<Option<Caller>> {
        Ok(self.0.caller().map_err(exception)?.map(|caller| Caller(caller.into())))
    }

    fn queue(&self, py: Python) -> PyResult<Queue> {
        detached(py, || Queue::new(&self.0))
    }

    fn compile(
        &self,
        py: Python,
        shader: &Shader,
        subgroup_size: Option<u32>,
        allowed: Vec<String>,
        invocations: Option<[u32; 3]>,
    ) -> PyResult<Code> {
        let gpufs_languages::Shader { binary, specialization, signature } = &shader.0;
        let grid = invocations.map(gpufs_library::binder::Grid::Invocations);
        let allowed = allowed.iter().map(|text| crate::shader::rule(text)).collect::<PyResult<_>>()?;
        let options = CompileOptions { subgroup_size, checks: gpufs_wire::Checks { allowed, ..Default::default() } };
        let compiled =
            py.detach(|| self.0.compile(&binary.spirv, specialization, signature, &options, grid).map(Owned::from));
        compiled.map(Code).map_err(|error: gpufs_library::Error| match error.kind() {
            kind if kind == ErrorKind::InvalidInput || !signature.fits_in_packet() => {
                ShaderError::new_err(error.to_string())
            }
            _ => exception(error),
        })
    }
}
