//! What a queue's packets point at. The last few answers are kept, as the next packets mostly ask for the same.

use std::sync::Arc;

use gpufs_device::{Cancel, Range};
use gpufs_texture::Texture;

use crate::Port;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, Kernels};
use crate::surface::Surface;

const REMEMBERED: usize = 16;

pub struct Resolver {
    pub port: Arc<Port>,
    kernels: Arc<Kernels>,
    /// A surface lets go of its memory when it leaves the bus, so these hold none.
    recent: Vec<Granted>,
    last_kernel: Option<(u64, Arc<Kernel>)>,
}

#[derive(Clone)]
pub struct Granted {
    pub surface: Arc<Surface>,
    /// Cancelled when the user may no longer reach it.
    pub grant: Cancel,
}

impl Granted {
    /// Only for what `Resolver::marker` gave.
    pub fn marker(&self) -> &Arc<gpufs_shm::Marker> {
        self.surface.marker.made.get().expect("asking for the marker made it")
    }
}

impl Resolver {
    pub fn new(port: Arc<Port>, kernels: Arc<Kernels>) -> Self {
        Self { port, kernels, recent: Vec::new(), last_kernel: None }
    }

    /// For a queue that goes to sleep, which must keep nothing alive.
    pub fn forget(&mut self) {
        self.recent.clear();
        self.last_kernel = None;
    }

    /// Its shader may have been deleted since it was first asked for.
    pub fn kernel(&mut self, handle: u64) -> Result<Arc<Kernel>> {
        match &self.last_kernel {
            Some((last, kernel)) if *last == handle => Ok(kernel.clone()),
            _ => Ok(self.last_kernel.insert((handle, self.kernels.get(handle)?)).1.clone()),
        }
    }

    /// The surface whose marker is at that address.
    pub fn marker(&mut self, address: u64) -> Result<&Granted> {
        let index = self.find(|surface| surface.addresses.marker == address, |port| port.marker_surface(address))?;
        self.recent[index].surface.marker()?;
        Ok(&self.recent[index])
    }

    pub fn range(&mut self, address: u64, len: u64) -> Result<Range> {
        let (index, offset) = self.locate(address, len)?;
        let (memory, _) = self.recent[index].surface.view(&self.port)?;
        Ok(Range { memory, offset, len })
    }

    /// That of the buffer that starts at this address.
    pub fn texture(&mut self, address: u64, len: u64) -> Result<Option<Texture>> {
        let (index, offset) = self.locate(address, len)?;
        Ok(self.recent[index].surface.texture.lock().filter(|_| offset == 0))
    }

    /// Fills `into` from a `host` buffer.
    pub fn read_host(&mut self, address: u64, into: &mut [u8]) -> Result<()> {
        let (index, offset) = self.locate(address, into.len() as u64)?;
        let storage = self.recent[index].surface.storage()?;
        if !storage.is_host {
            return Err(Error::NotHost(address));
        }
        Ok(storage.memory.read(offset, into)?)
    }

    /// The index in `recent` of the surface that holds these bytes, and their offset in it.
    fn locate(&mut self, address: u64, len: u64) -> Result<(usize, u64)> {
        let holds = |surface: &Surface| {
            let room =
                address.checked_sub(surface.addresses.surface).and_then(|offset| surface.len.checked_sub(offset));
            room.is_some_and(|room| len <= room)
        };
        let index = self.find(holds, |port| Ok(port.surface(address, len)?.0))?;
        Ok((index, address - self.recent[index].surface.addresses.surface))
    }

    fn find(
        &mut self,
        matches: impl Fn(&Surface) -> bool,
        look_up: impl FnOnce(&Port) -> Result<Arc<Surface>>,
    ) -> Result<usize> {
        if let Some(index) = self.recent.iter().position(|known| matches(&known.surface) && !known.grant.is_cancelled())
        {
            return Ok(index);
        }
        let surface = look_up(&self.port)?;
        let grant = surface.grant(&self.port.user).ok_or_else(|| surface.gone())?;
        self.recent.truncate(REMEMBERED - 1);
        self.recent.insert(0, Granted { surface, grant });
        Ok(0)
    }
}
