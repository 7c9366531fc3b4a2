//! `gpufs grab`: an image of a Plan 9 screen in a buffer.

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpufs_library::client::{Cancel, Client, Ctl};
use gpufs_tree::image::{Chan, Image, Shape};

use super::buffer::{MAX_BYTES, connect, find};
use super::device::{Bounds, Device};
use super::messages::{self, MASK, PICTURE};
use super::target::Target;
use super::tiles::{Iounit, Tile, tiles};
use crate::connection::Remote;
use crate::place::{Place, sides};

const DETAILS: &str = "\
The buffer gets the picture's shape, and its marker rises by 1. If no buffer has the name, one is made.
`gpufs draw --once` with the same --window, --image, --display and --at puts the picture back where it was.

Examples:
  gpufs grab shot --from /n/term/dev                   the window, from a draw device that is mounted
  gpufs grab shot --from 'tcp!plan9!17564' --display   the display, from one that exportfs serves
  gpufs grab 0 --window window.3.0 --at 10,10 --size 64x64 --chan k8";

/// Read a window, or another image of a Plan 9 draw(3) device, into a buffer
#[derive(clap::Args)]
#[command(after_help = DETAILS)]
pub struct Grab {
    /// An id, a name, USER/NAME or SIZE,0xSURFACE,0xMARKER
    buffer: Place,

    /// A folder, or the address of a 9P server, that holds new, draw/new or dev/draw/new
    #[arg(long, value_name = "DIR|ADDR", default_value = "/dev/draw")]
    from: String,

    /// The picture's size [default: all that lies right of and below --at]
    #[arg(long, value_name = "WxH", value_parser = sides)]
    size: Option<[u32; 2]>,

    /// The channels that the device converts the picture to
    #[arg(long, default_value = "a8b8g8r8")]
    chan: Chan,

    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    remote: Remote,
}

impl Grab {
    pub fn run(&self) -> Result<()> {
        let cancel = Cancel::new();
        // A peer that has gone is a failure, which `main` would take for a reader that has had enough.
        let picture = self.read(&cancel).map_err(|error| anyhow!("cannot read from {}: {error:#}", self.from))?;
        self.store(picture, &cancel).map_err(|error| anyhow!("buffer {}: {error:#}", self.buffer))
    }

    /// One `d` copies the rectangle to an image of ours, so it is of one moment, however many reads it takes.
    fn read(&self, cancel: &Cancel) -> Result<Image> {
        let mut device = Device::open(&self.from)?;
        let (id, bounds) = self.target.find(&mut device, &mut None, cancel)?;
        let (corner, shape) = self.part_of(bounds)?;
        let area = [0, 0, shape.width, shape.height].map(u32::cast_signed);
        device.send(&messages::allocate_opaque(MASK), cancel)?;
        device.send(&messages::allocate(PICTURE, self.chan.descriptor(), area), cancel)?;
        device.send(&[messages::REPLACE, &messages::draw(PICTURE, id, MASK, area, corner)].concat(), cancel)?;

        let mut pixels = vec![0; shape.bytes() as usize];
        Iounit::new(self.target.iounit).fit(cancel, |bytes| {
            tiles(shape, bytes).try_for_each(|Tile { area, rows }| {
                device.send(&messages::unload(PICTURE, area), cancel)?;
                // A tile is whole rows or a part of one, so its bytes are adjacent.
                device.receive(&mut pixels[rows[0].start..rows[rows.len() - 1].end], cancel)
            })
        })?;
        Ok(Image { shape, pixels })
    }

    /// The corner, in the image's own coordinates, and the shape of what is asked for.
    fn part_of(&self, Bounds { area, clip }: Bounds) -> Result<([i32; 2], Shape)> {
        let readable = messages::intersection(area, clip).context("the image has no pixels that can be read")?;
        let [left, top, right, bottom] = [0, 1, 2, 3].map(|side| i64::from(readable[side] - area[side % 2]));
        let [x, y] = self.target.at.map(i64::from);
        let [width, height] = self.size.map_or([(right - x).max(1), (bottom - y).max(1)], |size| size.map(i64::from));
        ensure!(
            left <= x && top <= y && x + width <= right && y + height <= bottom,
            "{width}x{height} at {x},{y} is not within the image, which is {}x{} at {left},{top}",
            right - left,
            bottom - top
        );
        let shape = Shape::new(width, height, self.chan)?;
        ensure!(shape.bytes() <= MAX_BYTES, "a picture of {shape} has more than {MAX_BYTES} bytes");
        Ok(([area[0] + self.target.at[0], area[1] + self.target.at[1]], shape))
    }

    fn store(&self, Image { shape, mut pixels }: Image, cancel: &Cancel) -> Result<()> {
        let client = connect(&self.remote)?;
        let root = client.ctl("ctl")?;
        let path = match (find(&client, &root, &self.buffer, cancel)?, &self.buffer) {
            (Some(path), _) => path,
            (None, Place::Name(name)) if !name.contains('/') => create(&client, &root, name, cancel)?,
            (None, _) => bail!("no buffer has that name"),
        };
        let files = Client::embedded(client.walk(&path)?);
        ensure!(files.walk("image").is_ok(), "it is not a buffer");
        pixels.splice(..0, shape.header());
        files.write("image", &pixels).with_context(|| format!("a picture of {shape}"))?;
        let marker: i64 = String::from_utf8_lossy(&files.read("marker")?).trim().parse()?;
        Ok(files.write("marker", format!("{}\n", marker.wrapping_add(1)).as_bytes())?)
    }
}

/// The id of a new buffer with that name.
fn create(client: &Client, root: &Ctl, name: &str, cancel: &Cancel) -> Result<String> {
    let id = root.command("n b", cancel)?;
    if let Err(refusal) = client.ctl(&format!("{id}/ctl")).and_then(|ctl| ctl.command(&format!("name {name}"), cancel))
    {
        _ = root.command(&format!("d {id}"), cancel);
        return Err(refusal.into());
    }
    Ok(id)
}
