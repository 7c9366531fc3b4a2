//! How a buffer's bytes are laid out as a picture, and as a texture.

use gpufs_texture::Texture;

use super::{Backing, Buffer, Own};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    /// The engine only keeps it.
    pub format: u32,
}

impl Buffer {
    /// A window that starts where its buffer does has that one's, until it is given its own.
    pub fn texture(&self) -> Option<Texture> {
        let own = *self.texture.lock();
        own.or_else(|| match &*self.state().ok()? {
            Backing::Window(window) if window.offset == 0 => *window.surface.texture.lock(),
            _ => None,
        })
    }

    /// Comes after each change of the texture or of the surface.
    pub(super) fn publish_texture(&self, state: &Backing) {
        if let Backing::Own(Own { surface: Some(surface), .. }) = state {
            surface.set_texture(*self.texture.lock());
        }
    }

    /// An empty buffer takes the texture's size, unless its own is fixed. Any other must hold the texture.
    pub fn set_texture(&self, texture: Texture) -> Result<()> {
        let mut state = self.state_mut()?;
        match &mut *state {
            Backing::Own(own) if !own.fixed && own.storage.memory.is_empty() => own.resize(self, texture.bytes())?,
            state if state.len() < texture.bytes() => return Err(Error::ShortTexture { texture, len: state.len() }),
            _ => {}
        }
        *self.texture.lock() = Some(texture);
        self.publish_texture(&state);
        drop(state);
        self.port.bus.tell();
        Ok(())
    }

    pub fn image(&self) -> Option<Shape> {
        *self.image.lock()
    }

    pub fn set_image(&self, shape: Shape) {
        *self.image.lock() = Some(shape);
    }

    /// Takes the pixels and the shape. A buffer with no fixed size takes their size too.
    pub fn load_image(&self, shape: Shape, pixels: &[u8]) -> Result<()> {
        let (mut state, len) = (self.state_mut()?, pixels.len() as u64);
        match &mut *state {
            Backing::Own(own) if !own.fixed => own.resize(self, len)?,
            state => self.grow_to(state, len)?,
        }
        state.write(0, pixels)?;
        self.set_image(shape);
        Ok(())
    }
}
