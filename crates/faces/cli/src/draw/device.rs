//! A connection to a draw device, in a folder or on a 9P server.

use std::fs;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gpufs_library::client::{Address, Cancel, Client, OpenMode};

use super::messages::Rectangle;

/// Where `new` may lie below what the user names.
const FOLDERS: [&str; 3] = ["", "draw/", "dev/draw/"];
/// More than the twelve fields, which the device gives only all at once.
const READ_BYTES: usize = 256;

enum Tree {
    Folder(PathBuf),
    Server(Client),
}

enum Handle {
    Mounted(fs::File),
    /// With the offset of the next write.
    Served(Box<dyn gpufs_library::client::File>, u64),
}

pub struct Device {
    tree: Tree,
    folder: &'static str,
    /// The connection lasts while this is open.
    ctl: Handle,
    data: Handle,
    pub display: Rectangle,
}

impl Tree {
    fn open(&self, path: &str, write: bool) -> Result<Handle> {
        Ok(match self {
            Self::Folder(folder) => {
                Handle::Mounted(fs::File::options().read(!write).write(write).open(folder.join(path))?)
            }
            Self::Server(client) => {
                Handle::Served(client.open(path, OpenMode { read: !write, write, truncate: false })?, 0)
            }
        })
    }

    fn has(&self, path: &str) -> bool {
        match self {
            Self::Folder(folder) => folder.join(path).exists(),
            Self::Server(client) => client.walk(path).is_ok(),
        }
    }
}

impl Handle {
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

    /// The connection's number, and the rectangle of its current image.
    fn status(&mut self) -> Result<(u32, Rectangle)> {
        let text = self.text()?;
        let fields: Vec<&str> = text.split_ascii_whitespace().collect();
        let parse = || {
            let &[number, _, _, _, left, top, right, bottom, _, _, _, _, ..] = &fields[..] else { return None };
            let side = |text: &str| text.parse().ok().filter(|side: &i32| side.unsigned_abs() <= 1 << 30);
            Some((number.parse().ok()?, [side(left)?, side(top)?, side(right)?, side(bottom)?]))
        };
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
        let mut ctl = tree.open(&format!("{folder}new"), false).context("new")?;
        let (number, display) = ctl.status()?;
        let data = tree.open(&format!("{folder}{number}/data"), true).with_context(|| format!("{number}/data"))?;
        Ok(Self { tree, folder, ctl, data, display })
    }

    /// One write, of whole messages.
    pub fn send(&mut self, messages: &[u8], cancel: &Cancel) -> Result<()> {
        match &mut self.data {
            Handle::Mounted(file) => {
                ensure!(file.write(messages)? == messages.len(), "the device took part of a write")
            }
            Handle::Served(file, offset) => {
                file.write(*offset, messages, cancel)?;
                *offset += messages.len() as u64;
            }
        }
        Ok(())
    }

    /// The rectangle of the image that was last attached by name.
    pub fn attached(&mut self) -> Result<Rectangle> {
        Ok(self.ctl.status()?.1)
    }

    /// What the window system calls the window, in the `winname` beside the device's folder.
    pub fn window_name(&self) -> Option<String> {
        let name = self.tree.open(&format!("{}../winname", self.folder), false).ok()?.text().ok()?;
        Some(name.trim_matches(|c: char| c.is_whitespace() || c == '\0').to_owned()).filter(|name| !name.is_empty())
    }
}
