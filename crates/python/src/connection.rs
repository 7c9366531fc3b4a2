//! An open device.

use gpufs_api::{BusAddress, Device, ErrorKind, Options};
use pyo3::prelude::*;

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

    fn is_alive(&self) -> bool {
        self.0.is_connected()
    }

    fn info(&self, py: Python, key: &str) -> PyResult<Option<String>> {
        detached(py, || self.0.info(key))
    }

    fn allocate(&self, py: Python, size: usize, host: bool) -> PyResult<Memory> {
        detached(py, || if host { self.0.host_buffer(size) } else { self.0.buffer(size) }).map(Memory::from)
    }

    fn lookup(&self, py: Python, name: &str) -> PyResult<Address> {
        detached(py, || self.0.lookup(name)).map(|found| (found.size, found.surface, found.marker))
    }

    fn window(&self, py: Python, address: Address) -> PyResult<Memory> {
        let window = py.detach(|| self.0.window(BusAddress::new(address.0, address.1, address.2)));
        window.map(Memory::from).map_err(|error| match error.kind() {
            ErrorKind::NotFound => GoneError::new_err(error.to_string()),
            _ => exception(error),
        })
    }

    fn queue(&self, py: Python) -> PyResult<Queue> {
        detached(py, || Queue::new(&self.0))
    }

    fn compile(&self, py: Python, shader: &Shader, subgroup_size: Option<u32>) -> PyResult<Code> {
        let gpufs_source::Shader { binary, specialization, signature } = &shader.0;
        let compiled =
            py.detach(|| self.0.compile(&binary.spirv, specialization, signature, subgroup_size).map(Code::new));
        compiled.map_err(|error: gpufs_api::Error| match error.kind() {
            ErrorKind::InvalidInput => ShaderError::new_err(error.to_string()),
            _ => exception(error),
        })
    }
}
