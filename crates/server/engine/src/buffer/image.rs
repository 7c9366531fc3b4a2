//! How a buffer's bytes are laid out as a picture.

use super::{Backing, Buffer};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    /// The engine only keeps it.
    pub format: u32,
}

impl Buffer {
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
