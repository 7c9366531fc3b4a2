//! Keeps a copy of the picture on the device, and draws that into the window.

use anyhow::Result;
use gpufs_library::client::Cancel;
use gpufs_tree::image::{Image, Shape};

use super::device::Device;
use super::messages::{self, DISPLAY, LOAD_BYTES, MASK, PICTURE};
use super::target::{Attached, Target};
use super::tiles::{Iounit, Tile, tiles};

pub struct Screen<'a> {
    device: Device,
    target: &'a Target,
    iounit: Iounit,
    attached: Option<Attached>,
    /// What `PICTURE` holds.
    shown: Option<Image>,
}

impl<'a> Screen<'a> {
    pub fn new(device: Device, target: &'a Target) -> Self {
        Self { device, target, iounit: Iounit::new(target.iounit), attached: None, shown: None }
    }

    pub fn show(&mut self, picture: Image, cancel: &Cancel) -> Result<()> {
        self.load(&picture, cancel)?;
        let mut was_refused = false;
        loop {
            match self.place(picture.shape, cancel) {
                Ok(true) => break,
                // Only a new connection has the new display as its image 0.
                Ok(false) => self.device.reconnect()?,
                // A window may have lost its name since that was read.
                Err(refusal) => {
                    if std::mem::replace(&mut was_refused, true) || cancel.is_cancelled() {
                        return Err(refusal);
                    }
                    self.device.reconnect().map_err(|_| refusal)?;
                }
            }
            self.attached = None;
            self.load(&picture, cancel)?;
        }
        self.shown = Some(picture);
        Ok(())
    }

    /// Takes `shown`, and sends the tiles that differ from it.
    fn load(&mut self, picture: &Image, cancel: &Cancel) -> Result<()> {
        let (shape, mut old) = (picture.shape, self.shown.take());
        if old.as_ref().is_none_or(|old| old.shape != shape) {
            let first = if old.take().is_some() { messages::free(PICTURE) } else { messages::allocate_opaque(MASK) };
            let area = [0, 0, shape.width, shape.height].map(u32::cast_signed);
            self.device.send(&first, cancel)?;
            self.device.send(&messages::allocate(PICTURE, opaque(shape), area), cancel)?;
        }
        let has_changed = |tile: &Tile| {
            let differs =
                |old: &Image| tile.rows.iter().any(|row| old.pixels[row.clone()] != picture.pixels[row.clone()]);
            old.as_ref().is_none_or(differs)
        };
        self.iounit.fit(cancel, |bytes| {
            tiles(shape, bytes - LOAD_BYTES).filter(has_changed).try_for_each(|Tile { area, rows }| {
                self.device
                    .send(&messages::load(PICTURE, area, rows.into_iter().map(|row| &picture.pixels[row])), cancel)
            })
        })
    }

    /// Draws `PICTURE` on the target, and makes that visible. `false` if the target is a display that has been replaced.
    fn place(&mut self, shape: Shape, cancel: &Cancel) -> Result<bool> {
        let (id, bounds) = self.target.find(&mut self.device, &mut self.attached, cancel)?;
        if id == DISPLAY && self.device.display_is_replaced(cancel)? {
            return Ok(false);
        }
        let [x, y] = [bounds.area[0] + self.target.at[0], bounds.area[1] + self.target.at[1]];
        let whole = [x, y, x.saturating_add_unsigned(shape.width), y.saturating_add_unsigned(shape.height)];
        let visible = messages::intersection(whole, bounds.area);
        let draw = visible.map(|area| messages::draw(id, PICTURE, MASK, area, [area[0] - x, area[1] - y]));
        self.device.send(&[&draw.unwrap_or_default(), messages::FLUSH].concat(), cancel)?;
        Ok(true)
    }
}

/// The descriptor with alpha ignored, so that a picture replaces the last one and does not blend with it.
fn opaque(shape: Shape) -> u32 {
    const ALPHA: u8 = 4;
    const IGNORED: u8 = 6;
    let channels = shape.chan.descriptor().to_le_bytes();
    u32::from_le_bytes(channels.map(|byte| if byte >> 4 == ALPHA { IGNORED << 4 | byte & 15 } else { byte }))
}
