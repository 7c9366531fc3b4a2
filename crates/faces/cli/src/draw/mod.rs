//! `gpufs draw`: a buffer on a Plan 9 screen. `gpufs grab` is the other direction.

mod buffer;
mod device;
mod grab;
mod messages;
mod screen;
mod source;
mod target;
mod tiles;

use anyhow::{Context, Result};
use gpufs_library::client::Cancel;
use gpufs_tree::image::Chan;

use self::device::Device;
pub use self::grab::Grab;
use self::screen::Screen;
use self::source::Source;
use self::target::Target;
use crate::connection::Remote;
use crate::place::{Place, sides};
use crate::say;
use crate::signals::cancel_on_signal;

const DETAILS: &str = "\
The picture's shape is what `image WIDTH HEIGHT CHAN` gave the buffer, unless --size says otherwise.
It ends when the buffer does, or at Ctrl-C.

Examples:
  gpufs draw 0 --to /n/term/dev                        a draw device that is mounted
  gpufs draw frame --to 'tcp!plan9!17564'              one that exportfs serves
  gpufs draw frame --size 640x480 --chan k8 --once";

/// Show a buffer on a Plan 9 draw(3) device, and again whenever its marker changes
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub struct Draw {
    /// An id, a name, USER/NAME or SIZE,0xSURFACE,0xMARKER
    buffer: Place,

    /// A folder, or the address of a 9P server, that holds new, draw/new or dev/draw/new
    #[arg(long, value_name = "DIR|ADDR", default_value = "/dev/draw")]
    to: String,

    /// The picture's size [default: the buffer's shape]
    #[arg(long, value_name = "WxH", value_parser = sides)]
    size: Option<[u32; 2]>,

    /// The picture's channels [default: the buffer's, or x8b8g8r8]
    #[arg(long)]
    chan: Option<Chan>,

    #[command(flatten)]
    target: Target,

    /// Draw it as it is now, and end
    #[arg(long)]
    once: bool,

    #[command(flatten)]
    remote: Remote,
}

impl Draw {
    pub fn run(&self) -> Result<()> {
        let to = || format!("cannot draw on {}", self.to);
        let mut screen = Device::open(&self.to).map(|device| Screen::new(device, &self.target)).with_context(to)?;
        let cancel = cancel_on_signal()?;
        // A device that has gone is a failure, which `main` would take for a reader that has had enough.
        let shown = self.show(&mut screen, &cancel).map_err(|error| anyhow::anyhow!("{error:#}"));
        if cancel.is_cancelled() { Ok(()) } else { shown }
    }

    fn show(&self, screen: &mut Screen, cancel: &Cancel) -> Result<()> {
        let about = || format!("buffer {}", self.buffer);
        let source = Source::open(self, cancel).with_context(about)?;
        let mut marker = None;
        loop {
            let picture = match source.next(&mut marker, cancel) {
                Ok(picture) => picture,
                Err(error) if source::has_gone(&error) => {
                    say(format_args!("{} has gone", about()));
                    return Ok(());
                }
                Err(error) => return Err(error.context(about())),
            };
            screen.show(picture, cancel).with_context(|| format!("cannot draw on {}", self.to))?;
            if self.once {
                return Ok(());
            }
        }
    }
}
