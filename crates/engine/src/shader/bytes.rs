//! A shader's two byte strings, as the contents of files.

use std::sync::Arc;

use gpufs_quota::Limit;

use super::{PUSH_CONSTANTS, Shader, State};
use crate::contents::{Contents, available};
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
            Part::Push => &state.push,
        }
    }

    /// Gives the bytes a new length, to be edited.
    fn resized<'a>(&self, state: &'a mut State, len: u64) -> Result<&'a mut [u8]> {
        let meter = self.shader.port.account.meter(Limit::ShaderBytes);
        let more = (len as usize).saturating_sub(self.get(state).len());
        match self.part {
            Part::Module if len > meter.limit() && more > 0 => {
                return Err(Error::SizePastLimit {
                    what: "a shader",
                    wanted: len,
                    limit: meter.kind(),
                    value: meter.refuse(),
                });
            }
            Part::Module => {}
            Part::Push => check_size(PUSH_CONSTANTS, len, self.shader.port.device.max_push_bytes)?,
        }
        state.recharge(more)?;
        let less = self.get(state).len().saturating_sub(len as usize);
        state.charge.lower_to(state.charge.amount() - less as u64);
        let bytes = match self.part {
            Part::Module => state.edit_source("the shader file").bytes_mut(),
            Part::Push => &mut state.push,
        };
        bytes.resize(len as usize, 0);
        if less > 0 {
            bytes.shrink_to_fit();
        }
        Ok(bytes)
    }
}

impl Contents for Bytes {
    fn size(&self) -> Result<u64> {
        Ok(self.get(&*self.shader.state()?).len() as u64)
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let state = self.shader.state()?;
        let bytes = self.get(&state);
        let count = available(bytes.len() as u64, offset, into.len());
        if count > 0 {
            into[..count].copy_from_slice(&bytes[offset as usize..][..count]);
        }
        Ok(count)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let mut state = self.shader.state()?;
        if !data.is_empty() {
            let len = offset.saturating_add(data.len() as u64).max(self.get(&state).len() as u64);
            self.resized(&mut state, len)?[offset as usize..][..data.len()].copy_from_slice(data);
        }
        Ok(())
    }

    fn truncate(&self, len: u64) -> Result<()> {
        let mut state = self.shader.state()?;
        if len != self.get(&state).len() as u64 {
            self.resized(&mut state, len)?;
        }
        Ok(())
    }
}
