//! The buffer that is shown, through its files.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use gpufs_library::client::{Cancel, Client, Ctl, Error, File, OpenMode};
use gpufs_tree::image::{Image, Shape};

use super::Draw;
use super::buffer::{MAX_BYTES, connect, find};
use crate::say;

const POLL: Duration = Duration::from_millis(20);

pub struct Source<'a> {
    args: &'a Draw,
    /// The buffer's directory.
    files: Client,
    ctl: Ctl,
    pixels: Box<dyn File>,
    /// Frees the window, if one was made.
    _root: Ctl,
}

pub fn has_gone(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.errno == libc::ESTALE)
}

impl<'a> Source<'a> {
    /// Waits for a name to be given.
    pub fn open(args: &'a Draw, cancel: &Cancel) -> Result<Self> {
        let client = connect(&args.remote)?;
        let (root, mut is_mentioned) = (client.ctl("ctl")?, false);
        let path = loop {
            if let Some(path) = find(&client, &root, &args.buffer, cancel)? {
                break path;
            }
            ensure!(!args.once && !cancel.is_cancelled(), "no buffer has that name");
            if !std::mem::replace(&mut is_mentioned, true) {
                say(format_args!("waiting for buffer {}", args.buffer));
            }
            std::thread::sleep(POLL);
        };
        let files = Client::embedded(client.walk(&path)?);
        let pixels = files
            .open("buffer", OpenMode { read: true, ..OpenMode::default() })
            .map_err(|error| if error.errno == libc::ENOENT { anyhow!("it is not a buffer") } else { error.into() })?;
        Ok(Self { args, ctl: files.ctl("ctl")?, files, pixels, _root: root })
    }

    /// The picture, once the marker differs from `seen`. The marker is read first, so that no change goes unseen.
    pub fn next(&self, seen: &mut Option<String>, cancel: &Cancel) -> Result<Image> {
        if let Some(value) = seen {
            match self.ctl.command(&format!("wait ne {value}"), cancel) {
                // A buffer of our own that is evicted ends its waits, but is still there.
                Err(error) if error.errno == libc::ESTALE => {}
                waited => _ = waited?,
            }
        }
        *seen = Some(String::from_utf8_lossy(&self.files.read("marker")?).trim().into());
        let shape = self.shape()?;
        ensure!(shape.bytes() <= MAX_BYTES, "a picture of {shape} has more than {MAX_BYTES} bytes");
        let mut pixels = vec![0; shape.bytes() as usize];
        let got = self.pixels.read(0, &mut pixels, cancel)?;
        ensure!(got == pixels.len(), "it has {got} bytes, and a picture of {shape} needs {}", pixels.len());
        Ok(Image { shape, pixels })
    }

    fn shape(&self) -> Result<Shape> {
        let info = String::from_utf8_lossy(&self.files.read("info")?).into_owned();
        let own = info.lines().find_map(|line| line.strip_prefix("image ")).map(|line| Vec::from_iter(line.split(' ')));
        let (size, chan) = match own.as_deref() {
            Some([width, height, chan, ..]) => (Some([width.parse()?, height.parse()?]), *chan),
            _ => (None, "x8b8g8r8"),
        };
        let Some([width, height]) = self.args.size.or(size) else {
            bail!("it has no shape; add --size WxH, or write 'image WIDTH HEIGHT CHAN' to its ctl");
        };
        Ok(Shape::new(width.into(), height.into(), self.args.chan.map_or_else(|| chan.parse(), Ok)?)?)
    }
}
