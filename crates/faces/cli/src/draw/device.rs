//! A connection to a draw device, in a folder or on a 9P server.

use std::fs;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpufs_library::client::{Address, Cancel, Client, OpenMode};

use super::messages::{DISPLAY, Rectangle};

/// Where `new` may lie below what the user names.
const FOLDERS: [&str; 3] = ["", "draw/", "dev/draw/"];
/// More than the twelve fields, which the device gives only all at once.
const READ_BYTES: usize = 256;
/// Coordinates are clamped to this, so that their sums and differences fit.
const FAR: i32 = 0x3fff_ffff;

/// How the name starts that the device gives its display. Where no window system runs, `winname` has that name.
pub const SCREEN: &str = "noborder.screen.";

enum Tree {
    Folder(PathBuf),
    Server(Client),
}

enum Handle {
    Mounted(fs::File),
    /// With the offset of the next write.
    Served(Box<dyn gpufs_library::client::File>, u64),
}

/// What the device says of an image.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub area: Rectangle,
    /// Nothing outside this is drawn on, or drawn from.
    pub clip: Rectangle,
}

/// What one open of `new` gives. Each has image ids of its own.
struct Connection {
    /// The connection lasts while this is open.
    ctl: Handle,
    data: Handle,
    display: Bounds,
    /// What `winname` said before it was made.
    winname: Option<String>,
}

pub struct Device {
    tree: Tree,
    folder: &'static str,
    connection: Connection,
}

impl Tree {
    fn open(&self, path: &str, write: bool) -> Result<Handle> {
        Ok(match self {
            Self::Folder(folder) => {
                Handle::Mounted(fs::File::options().read(true).write(write).open(folder.join(path))?)
            }
            Self::Server(client) => {
                Handle::Served(client.open(path, OpenMode { read: true, write, truncate: false })?, 0)
            }
        })
    }

    fn connect(&self, folder: &str) -> Result<Connection> {
        let winname = self.winname(folder);
        let mut ctl = self.open(&format!("{folder}new"), true).context("new")?;
        let (number, display) = ctl.status()?;
        let data = self.open(&format!("{folder}{number}/data"), true).with_context(|| format!("{number}/data"))?;
        Ok(Connection { ctl, data, display, winname })
    }

    fn winname(&self, folder: &str) -> Option<String> {
        let name = self.open(&format!("{folder}../winname"), false).ok()?.text().ok()?;
        Some(name.trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned()).filter(|name| !name.is_empty())
    }

    fn has(&self, path: &str) -> bool {
        match self {
            Self::Folder(folder) => folder.join(path).exists(),
            Self::Server(client) => client.walk(path).is_ok(),
        }
    }
}

impl Handle {
    fn write(&mut self, bytes: &[u8], cancel: &Cancel) -> Result<()> {
        match self {
            Handle::Mounted(file) => {
                ensure!(file.write(bytes)? == bytes.len(), "the device took part of a write")
            }
            Handle::Served(file, offset) => {
                file.write(*offset, bytes, cancel)?;
                *offset += bytes.len() as u64;
            }
        }
        Ok(())
    }

    /// One read, from the start.
    fn text(&mut self) -> Result<String> {
        let mut bytes = [0; READ_BYTES];
        let count = match self {
            // Some file systems let a device's files be read but not sought.
            Self::Mounted(file) => {
                _ = file.rewind();
                file.read(&mut bytes)?
            }
            Self::Served(file, _) => file.read(0, &mut bytes, &Cancel::new())?,
        };
        Ok(String::from_utf8_lossy(&bytes[..count]).into())
    }

    /// The connection's number, and its current image. The device tells of an image only once.
    fn status(&mut self) -> Result<(u32, Bounds)> {
        let text = self.text()?;
        let fields: Vec<&str> = text.split_ascii_whitespace().collect();
        let side = |index: usize| Some(fields.get(index)?.parse::<i32>().ok()?.clamp(-FAR, FAR));
        let rectangle = |at| Some([side(at)?, side(at + 1)?, side(at + 2)?, side(at + 3)?]);
        let parse = || Some((fields.first()?.parse().ok()?, Bounds { area: rectangle(4)?, clip: rectangle(8)? }));
        parse().ok_or_else(|| anyhow!("it is no draw device: new reads {:?}", text.trim()))
    }
}

impl Device {
    pub fn open(to: &str) -> Result<Self> {
        let tree = match to.parse::<Address>() {
            _ if Path::new(to).is_dir() => Tree::Folder(to.into()),
            Ok(Address::Unix(path)) if !path.exists() => return Err(anyhow!("there is no such folder or socket")),
            // It is no gpufs server: it gets no token, and advice on starting one is no help.
            address => Tree::Server(Client::connect(&address?, "", None).map_err(|error| match error.errno {
                libc::ECONNREFUSED => anyhow!("no server is listening there"),
                _ => error.into(),
            })?),
        };
        let folder = FOLDERS.into_iter().find(|folder| tree.has(&format!("{folder}new")));
        let folder = folder.context("it holds no new, draw/new or dev/draw/new")?;
        Ok(Self { connection: tree.connect(folder)?, tree, folder })
    }

    /// Starts again with no images, and with the display as it is now.
    pub fn reconnect(&mut self) -> Result<()> {
        self.connection = self.tree.connect(self.folder)?;
        Ok(())
    }

    /// Of image 0, when the connection was made.
    pub fn display(&self) -> Bounds {
        self.connection.display
    }

    /// A display that is resized is a new image. Image 0 stays the old one, which takes drawing but is never shown.
    pub fn display_is_replaced(&mut self, cancel: &Cancel) -> Result<bool> {
        // A window system renames its windows when the display is resized, so any new name counts.
        let name = self.window_name();
        if name != self.connection.winname || name.as_ref().is_some_and(|name| name.starts_with(SCREEN)) {
            return Ok(name != self.connection.winname);
        }
        // Asked about image 0, the device tells of the present display.
        self.connection.ctl.write(&DISPLAY.to_le_bytes(), cancel)?;
        Ok(self.connection.ctl.status()?.1.area != self.connection.display.area)
    }

    /// One write, of whole messages.
    pub fn send(&mut self, messages: &[u8], cancel: &Cancel) -> Result<()> {
        self.connection.data.write(messages, cancel)
    }

    /// One read, of all that the last `r` asked for.
    pub fn receive(&mut self, pixels: &mut [u8], cancel: &Cancel) -> Result<()> {
        let count = match &mut self.connection.data {
            Handle::Mounted(file) => file.read(pixels)?,
            Handle::Served(file, offset) => file.read(*offset, pixels, cancel)?,
        };
        ensure!(count == pixels.len(), "the device gave {count} bytes of pixels, not {}", pixels.len());
        Ok(())
    }

    /// Of the image that was just attached by name.
    pub fn attached(&mut self) -> Result<Bounds> {
        Ok(self.connection.ctl.status()?.1)
    }

    /// What the window system calls the window, in the `winname` beside the device's folder.
    pub fn window_name(&self) -> Option<String> {
        self.tree.winname(self.folder)
    }
}
