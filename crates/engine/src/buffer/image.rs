//! How a buffer's bytes are laid out as a picture.

use gpufs_image::{Image, Shape};

use super::{Backing, Buffer};
use crate::error::Result;

impl Buffer {
    pub fn image(&self) -> Option<Shape> {
        *self.image.lock()
    }

    pub fn set_image(&self, shape: Shape) {
        *self.image.lock() = Some(shape);
    }

    /// Takes the pixels and the shape. A buffer with no fixed size takes their size too.
    pub fn load_image(&self, image: &Image) -> Result<()> {
        let (mut state, len) = (self.state_mut()?, image.pixels.len() as u64);
        match &mut *state {
            Backing::Own(own) if !own.fixed => own.resize(self, len)?,
            state => self.grow_to(state, len)?,
        }
        state.write(0, &image.pixels)?;
        self.set_image(image.shape);
        Ok(())
    }
}
