//! The names in the tree, and what each stands for.

use std::sync::Arc;

use gpufs_engine::{Buffer, Channel, Contents, Object, Queue, Shader};
use gpufs_limits::{Charge, Limit};

use crate::channel::Messages;
use crate::ctl::{Commands, Ctl};
use crate::image_file::{self, ImageFile};
use crate::marker;
use crate::open::{Checked, Data, Snapshot};
use crate::queue::Packets;
use crate::text::quoted;
use crate::tree::{Tree, render_permit, serial};
use crate::{Error, File, Kind, Node, OpenMode, Result, Stat, info, runs, stats};

/// A file's id is its owner's serial times this, plus one more than its place among the owner's files.
const IDS_PER_OWNER: u64 = 16;

#[derive(Clone)]
struct Entry {
    tree: Arc<Tree>,
    /// The object that it is, or is a file of.
    owner: Option<Object>,
    name: String,
    /// 0 for the owner's directory.
    place: u64,
    role: Role,
}

#[derive(Clone)]
enum Role {
    /// The root, or an object's.
    Directory,
    Named,
    Ctl(Commands),
    Text(Text),
    Data(Arc<dyn Contents>),
    Marker(Arc<Buffer>),
    Image(Arc<Buffer>),
    Queue(Arc<Queue>),
    Channel(Arc<Channel>),
}

#[derive(Clone)]
enum Text {
    Info,
    Desc,
    Error,
    Stats,
    Runs,
    Log(Arc<Shader>),
    Assembly(Arc<Shader>),
}

pub fn root(tree: Arc<Tree>) -> Arc<dyn Node> {
    Arc::new(Entry { tree, owner: None, name: "/".into(), place: 0, role: Role::Directory })
}

/// The entries that a directory always has.
fn files_of(tree: &Tree, owner: Option<&Object>) -> Vec<(&'static str, Role)> {
    let mut files = vec![("ctl", Role::Ctl(Commands::Ctl)), ("info", Role::Text(Text::Info))];
    match owner {
        None => files.extend([
            ("desc", Role::Text(Text::Desc)),
            ("error", Role::Text(Text::Error)),
            ("named", Role::Named),
            ("bus", Role::Data(tree.space.port().clone())),
            ("stats", Role::Text(Text::Stats)),
            ("ps", Role::Text(Text::Runs)),
            ("kill", Role::Ctl(Commands::Kill)),
        ]),
        Some(Object::Buffer(buffer)) => files.extend([
            ("buffer", Role::Data(buffer.clone())),
            ("marker", Role::Marker(buffer.clone())),
            ("image", Role::Image(buffer.clone())),
        ]),
        Some(Object::Queue(queue)) => files.push(("queue", Role::Queue(queue.clone()))),
        Some(Object::Channel(channel)) => files.push(("channel", Role::Channel(channel.clone()))),
        Some(Object::Shader(shader)) => files.extend([
            ("shader", Role::Data(shader.module())),
            ("push", Role::Data(shader.push_constants())),
            ("log", Role::Text(Text::Log(shader.clone()))),
            ("text", Role::Text(Text::Assembly(shader.clone()))),
        ]),
    }
    files.extend((owner.is_none() && tree.users().is_some()).then_some(("users", Role::Ctl(Commands::Users))));
    files
}

impl Entry {
    fn files(&self) -> impl Iterator<Item = Self> {
        files_of(&self.tree, self.owner.as_ref()).into_iter().zip(1..).map(|((name, role), place)| Self {
            tree: self.tree.clone(),
            owner: self.owner.clone(),
            name: name.into(),
            place,
            role,
        })
    }

    fn directory(&self, name: String, object: Object) -> Self {
        Self { tree: self.tree.clone(), owner: Some(object), name, place: 0, role: Role::Directory }
    }

    /// An object's directory in the root. Only an id's plain decimal form names it.
    fn numbered(&self, name: &str) -> Option<Self> {
        let id = name.parse::<u32>().ok().filter(|id| self.owner.is_none() && id.to_string() == name)?;
        Some(self.directory(name.into(), self.tree.space.object(id).ok()?))
    }

    fn check_alive(&self) -> Result<()> {
        Ok(self.owner.as_ref().map_or(Ok(()), Object::check_alive)?)
    }

    fn refusal(&self, errno: i32, problem: &str) -> Error {
        Error::new(errno, format!("{} {problem}", quoted(&self.name)))
    }

    fn check_access(&self, write: bool) -> Result<()> {
        self.check_alive()?;
        match self.role {
            Role::Directory | Role::Named => Err(self.refusal(libc::EISDIR, "is a directory")),
            Role::Text(_) if write => Err(self.refusal(libc::EACCES, "is read-only")),
            _ => Ok(()),
        }
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.check_access(true)?;
        match &self.role {
            Role::Data(contents) => Ok(contents.truncate(len)?),
            _ => Ok(()),
        }
    }

    fn open_file(&self, mode: OpenMode) -> Result<Box<dyn File>> {
        self.check_access(mode.write)?;
        let account = self.tree.space.account();
        let charge = account.charge(Limit::Files, 1)?;
        if mode.truncate {
            self.set_len(0)?;
        }
        let (tree, owner) = (self.tree.clone(), self.owner.clone());
        Ok(match self.role.clone() {
            Role::Ctl(commands) => self.checked(mode, charge, Ctl::new(tree, owner, commands, mode.read)),
            Role::Data(contents) => self.checked(mode, charge, Data(contents)),
            Role::Queue(queue) => self.checked(mode, charge, Packets::new(queue)),
            Role::Channel(channel) => self.checked(mode, charge, Messages(channel)),
            Role::Marker(buffer) => self.checked(mode, charge, marker::open(account, buffer)),
            Role::Image(buffer) => self.checked(mode, charge, ImageFile::new(tree, buffer)),
            Role::Text(text) => {
                self.checked(mode, charge, Snapshot::new(account, move || text.render(&tree, owner.as_ref())))
            }
            Role::Directory | Role::Named => unreachable!("check_access refuses directories"),
        })
    }

    fn checked(&self, mode: OpenMode, _charge: Charge, file: impl File) -> Box<dyn File> {
        Box::new(Checked { tree: self.tree.clone(), mode, file, _charge })
    }
}

impl Text {
    fn render(&self, tree: &Tree, owner: Option<&Object>) -> Result<String> {
        match self {
            Self::Info => owner.map_or_else(|| Ok(info::root(tree)), |object| info::object(&tree.space, object)),
            Self::Desc => render_permit(tree.space.account()).map(|_permit| info::desc(&tree.space)),
            Self::Stats => {
                let own = |spaces: &[_]| stats::samples(tree.space.account(), spaces);
                Ok(stats::render(&tree.reports(|all| all.samples(), own)?))
            }
            Self::Runs => Ok(runs::render(&tree.reports(|all| all.runs(), |spaces| Some(runs::of(spaces)))?)),
            Self::Error => Ok(tree.last_error()),
            Self::Log(shader) => info::log(shader),
            Self::Assembly(shader) => Ok(shader.text()?),
        }
    }
}

impl Node for Entry {
    fn stat(&self) -> Result<Stat> {
        self.check_alive()?;
        let (kind, len) = match &self.role {
            Role::Directory | Role::Named => (Kind::Directory, 0),
            Role::Ctl(_) => (Kind::Ctl, 0),
            Role::Queue(_) | Role::Channel(_) => (Kind::Queue, 0),
            Role::Text(Text::Error) => (Kind::Error, 0),
            Role::Text(_) => (Kind::Text, 0),
            Role::Marker(_) => (Kind::Marker, 0),
            Role::Data(contents) => (Kind::Data, contents.size()?),
            Role::Image(buffer) => (Kind::Image, image_file::len(buffer)),
        };
        let id = serial(self.owner.as_ref()) * IDS_PER_OWNER + self.place + 1;
        let writable = !matches!(self.role, Role::Directory | Role::Named | Role::Text(_));
        Ok(Stat { name: self.name.clone(), id, kind, len, writable })
    }

    fn walk(&self, name: &str) -> Result<Arc<dyn Node>> {
        self.check_alive()?;
        let found = match self.role {
            Role::Directory => self.numbered(name).or_else(|| self.files().find(|file| file.name == name)),
            Role::Named => self.tree.space.find(name).map(|object| self.directory(name.into(), object)),
            _ => return Err(self.refusal(libc::ENOTDIR, "is not a directory")),
        };
        Ok(Arc::new(found.ok_or_else(|| Error::new(libc::ENOENT, format!("{} does not exist", quoted(name))))?))
    }

    fn list(&self) -> Result<Vec<Stat>> {
        self.check_alive()?;
        let (space, _permit) =
            (&self.tree.space, self.owner.is_none().then(|| render_permit(self.tree.space.account())).transpose()?);
        let entries: Vec<_> = match self.role {
            Role::Directory if self.owner.is_some() => self.files().collect(),
            Role::Directory => {
                let objects = space.objects().into_iter().map(|object| self.directory(object.id().to_string(), object));
                self.files().chain(objects).collect()
            }
            Role::Named => space.named().into_iter().map(|(name, object)| self.directory(name, object)).collect(),
            _ => return Err(self.refusal(libc::ENOTDIR, "is not a directory")),
        };
        // What is deleted meanwhile is left out.
        Ok(entries.iter().filter_map(|entry| entry.stat().ok()).collect())
    }

    fn truncate(&self, len: u64) -> Result<()> {
        self.tree.noted(self.set_len(len))
    }

    fn open(&self, mode: OpenMode) -> Result<Box<dyn File>> {
        self.tree.noted(self.open_file(mode))
    }
}
