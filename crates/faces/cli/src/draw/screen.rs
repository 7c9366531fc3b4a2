//! Keeps a copy of the picture on the device, and draws that into the window.

use anyhow::{Context, Result};
use gpufs_library::client::Cancel;
use gpufs_tree::image::{Image, Shape};

use super::Draw;
use super::device::Device;
use super::messages::{self, LOAD_BYTES, Rectangle};

const DISPLAY: i32 = 0;
const MASK: i32 = 1;
const PICTURE: i32 = 2;
const WINDOW: i32 = 3;
/// The frame that rio draws inside a window.
const BORDER: i32 = 4;
/// What Plan 9's own library writes at a time when it is not told better. It fits the usual 9P message.
const USUAL_WRITE: usize = 8000;
pub const LEAST_WRITE: usize = 64;

pub struct Screen<'a> {
    device: Device,
    args: &'a Draw,
    write_bytes: usize,
    /// The name that `WINDOW` stands for, and the area inside its border.
    window: Option<(String, Rectangle)>,
    /// What `PICTURE` holds.
    shown: Option<Image>,
}

impl<'a> Screen<'a> {
    pub fn new(device: Device, args: &'a Draw) -> Self {
        let write_bytes = args.iounit.map_or(USUAL_WRITE, |bytes| bytes as usize);
        Self { device, args, write_bytes, window: None, shown: None }
    }

    pub fn show(&mut self, picture: Image, cancel: &Cancel) -> Result<()> {
        let (shape, mut shown) = (picture.shape, self.shown.take());
        let [width, height] = [shape.width, shape.height].map(u32::cast_signed);
        if shown.as_ref().is_none_or(|shown| shown.shape != shape) {
            let first = if shown.take().is_some() { messages::free(PICTURE) } else { messages::allocate_opaque(MASK) };
            self.device.send(&first, cancel)?;
            self.device.send(&messages::allocate(PICTURE, opaque(shape), [0, 0, width, height]), cancel)?;
        }
        // A device refuses a `y` that was cut on the way, and nothing says beforehand where a mount or a server cuts.
        while let Err(refusal) = self.load(&picture, shown.as_ref(), cancel) {
            if self.write_bytes / 2 < LEAST_WRITE || self.args.iounit.is_some() || cancel.is_cancelled() {
                return Err(refusal);
            }
            self.write_bytes /= 2;
        }
        self.shown = Some(picture);

        let (target, [left, top, right, bottom]) = self.target(cancel)?;
        let [x, y] = [left + self.args.at[0], top + self.args.at[1]];
        let area = [x.max(left), y.max(top), x.saturating_add(width).min(right), y.saturating_add(height).min(bottom)];
        let is_visible = area[0] < area[2] && area[1] < area[3];
        let draw = is_visible.then(|| messages::draw(target, PICTURE, MASK, area, [area[0] - x, area[1] - y]));
        self.device.send(&[&draw.unwrap_or_default(), messages::FLUSH].concat(), cancel)
    }

    /// Sends the tiles that differ from `old`: bands of rows, or parts of a row that is too long for one write.
    fn load(&mut self, picture: &Image, old: Option<&Image>, cancel: &Cancel) -> Result<()> {
        let (shape, room) = (picture.shape, self.write_bytes - LOAD_BYTES);
        let (row_bytes, depth) = (shape.row_bytes() as usize, shape.chan.depth() as usize);
        let (width, height) = (shape.width as usize, shape.height as usize);
        let across = if row_bytes <= room { width } else { room * 8 / depth };
        let down = (room / row_bytes).max(1);
        for top in (0..height).step_by(down) {
            for left in (0..width).step_by(across) {
                let (right, bottom) = ((left + across).min(width), (top + down).min(height));
                let (start, end) = (left * depth / 8, (right * depth).div_ceil(8));
                let rows = (top..bottom).map(|y| y * row_bytes + start..y * row_bytes + end);
                if old.is_none_or(|old| rows.clone().any(|row| old.pixels[row.clone()] != picture.pixels[row])) {
                    let area = [left, top, right, bottom].map(|side| side as i32);
                    self.device.send(&messages::load(PICTURE, area, rows.map(|row| &picture.pixels[row])), cancel)?;
                }
            }
        }
        Ok(())
    }

    /// The image to draw on, and where in it. A window gets a new name whenever it is moved or resized.
    fn target(&mut self, cancel: &Cancel) -> Result<(i32, Rectangle)> {
        let Some(name) = self.args.window.clone().or_else(|| self.device.window_name()) else {
            return Ok(self.window.as_ref().map_or((DISPLAY, self.device.display), |(_, area)| (WINDOW, *area)));
        };
        match self.window.take() {
            Some((known, area)) if known == name => return Ok((WINDOW, self.window.insert((known, area)).1)),
            Some(_) => self.device.send(&messages::free(WINDOW), cancel)?,
            None => {}
        }
        let attach = messages::attach(WINDOW, &name).context("a window's name has at most 255 bytes")?;
        self.device.send(&attach, cancel).with_context(|| format!("window {name:?}"))?;
        let ([left, top, right, bottom], inset) =
            (self.device.attached()?, if name.starts_with("noborder") { 0 } else { BORDER });
        Ok((WINDOW, self.window.insert((name, [left + inset, top + inset, right - inset, bottom - inset])).1))
    }
}

/// The descriptor with alpha ignored, so that a picture replaces the last one and does not blend with it.
fn opaque(shape: Shape) -> u32 {
    const ALPHA: u8 = 4;
    const IGNORED: u8 = 6;
    let channels = shape.chan.descriptor().to_le_bytes();
    u32::from_le_bytes(channels.map(|byte| if byte >> 4 == ALPHA { IGNORED << 4 | byte & 15 } else { byte }))
}
