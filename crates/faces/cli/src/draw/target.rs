//! Which of a device's images is drawn on or read: the display, a window or another named image.

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use gpufs_library::client::Cancel;

use super::device::{Bounds, Device, SCREEN};
use super::messages::{self, DISPLAY, NAMED};
use super::tiles::LEAST_BYTES;

/// The frame that rio draws inside a window.
const BORDER: i32 = 4;

/// The flags that `draw` and `grab` share.
#[derive(clap::Args)]
pub struct Target {
    /// The window of this name, inside its border [default: what winname says, or else the whole display]
    #[arg(long, value_name = "NAME", group = "which", value_parser = NonEmptyStringValueParser::new())]
    window: Option<String>,

    /// The whole image of this name
    #[arg(long, value_name = "NAME", group = "which", value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,

    /// The whole display, whatever winname says
    #[arg(long, group = "which")]
    display: bool,

    /// The picture's corner, from that of the window, image or display
    #[arg(long, value_name = "X,Y", default_value = "0,0", value_parser = point, allow_hyphen_values = true)]
    pub at: [i32; 2],

    /// The most bytes in one read or write, if the device takes fewer than 8000
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(LEAST_BYTES as i64..=1 << 20))]
    pub iounit: Option<u32>,
}

fn point(text: &str) -> Result<[i32; 2], String> {
    let number = |text: &str| text.trim().parse().ok().filter(|number: &i32| number.unsigned_abs() < 1 << 24);
    let point = text.split_once(',').and_then(|(x, y)| Some([number(x)?, number(y)?]));
    point.ok_or_else(|| "it needs two numbers of pixels, as in 100,50".into())
}

/// The image that `NAMED` stands for.
pub struct Attached {
    name: String,
    /// Without a window's border.
    bounds: Bounds,
}

impl Target {
    /// The image's id and bounds. A window gets a new name whenever it is moved or resized, so ask before each use.
    pub fn find(&self, device: &mut Device, attached: &mut Option<Attached>, cancel: &Cancel) -> Result<(i32, Bounds)> {
        let given = self.window.clone().or_else(|| self.image.clone());
        let name = if self.display { None } else { given.or_else(|| device.window_name()) };
        if let Some(name) = name.filter(|name| attached.as_ref().is_none_or(|known| known.name != *name)) {
            if attached.take().is_some() {
                device.send(&messages::free(NAMED), cancel)?;
            }
            *attached = Some(self.attach(device, name, cancel)?);
        }
        Ok(match attached {
            None => (DISPLAY, device.display()),
            // The device flushes what is drawn on image 0 or on a window, but not on the display under its name.
            Some(Attached { name, bounds }) => (if name.starts_with(SCREEN) { DISPLAY } else { NAMED }, *bounds),
        })
    }

    fn attach(&self, device: &mut Device, name: String, cancel: &Cancel) -> Result<Attached> {
        let kind = if self.image.is_some() { "image" } else { "window" };
        let attach = messages::attach(NAMED, &name).with_context(|| format!("the {kind}'s name is over 255 bytes"))?;
        device.send(&attach, cancel).with_context(|| format!("{kind} {name:?}"))?;
        let Bounds { area: [left, top, right, bottom], clip } = device.attached()?;
        let inset = if self.image.is_some() || name.starts_with("noborder") { 0 } else { BORDER };
        Ok(Attached { name, bounds: Bounds { area: [left + inset, top + inset, right - inset, bottom - inset], clip } })
    }
}
