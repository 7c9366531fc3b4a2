//! A shader's two byte strings, as the contents of files.

use std::sync::Arc;

use gpufs_limits::Limit;

use super::{Shader, State, push};
use crate::contents::{Contents, read_at};
use crate::error::{Error, Result, check_size};

impl Shader {
    /// The SPIR-V module.
    pub fn module(self: &Arc<Self>) -> Arc<dyn Contents> {
        Arc::new(Bytes { shader: self.clone(), part: Part::Module })
    }

    pub fn push_constants(self: &Arc<Self>) -> Arc<dyn Contents> {
        Arc::new(Bytes { shader: self.clone(), part: Part::Push })
    }
}

struct Bytes {
    shader: Arc<Shader>,
    part: Part,
}

enum Part {
    Module,
    Push,
}

impl Bytes {
    fn get<'a>(&self, state: &'a State) -> &'a [u8] {
        match self.part {
            Part::Module => state.source.bytes(),
            Part::Push => state.push.bytes(),
        }
    }

    /// Makes a change that leaves the bytes with that length.
    fn edit(&self, state: &mut State, len: u64, change: impl Fn(&mut Vec<u8>)) -> Result<()> {
        let (meter, module_bytes) = (self.shader.port.account.meter(Limit::ShaderBytes), state.source.bytes().len());
        match self.part {
            Part::Module if len > meter.limit().max(module_bytes as u64) => {
                let (limit, value) = (meter.kind, meter.refuse());
                return Err(Error::SizePastLimit { what: "a shader", wanted: len, limit, value });
            }
            Part::Module => {
                state.charge_with(len as usize, state.push.footprint(state.push.bytes().len()))?;
                change(state.edit_source("the shader file").bytes_mut());
            }
            Part::Push => {
                check_size(push::NAME, len, self.shader.port.device.max_push_bytes)?;
                state.charge_with(module_bytes, state.push.footprint(len as usize))?;
                state.push.edit(change);
            }
        }
        Ok(())
    }
}

impl Contents for Bytes {
    fn size(&self) -> Result<u64> {
        Ok(self.get(&*self.shader.state()?).len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        Ok(read_at(self.get(&*self.shader.state()?), offset, into))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let mut state = self.shader.state()?;
        if !data.is_empty() {
            let end = offset.saturating_add(data.len() as u64);
            let len = end.max(self.get(&state).len() as u64);
            self.edit(&mut state, len, |bytes| {
                bytes.resize(bytes.len().max(end as usize), 0);
                bytes[offset as usize..end as usize].copy_from_slice(data);
            })?;
        }
        Ok(())
    }

    fn truncate(&self, len: u64) -> Result<()> {
        let mut state = self.shader.state()?;
        if len != self.get(&state).len() as u64 {
            self.edit(&mut state, len, |bytes| {
                bytes.resize(len as usize, 0);
                bytes.shrink_to_fit();
            })?;
        }
        Ok(())
    }
}
