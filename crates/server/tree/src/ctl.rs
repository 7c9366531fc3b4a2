//! An open ctl file: commands go in, and replies queue up to be read.

use std::collections::VecDeque;
use std::sync::Arc;

use gpufs_engine::{Addresses, Buffer, Cancel, Grid, Object, Pool, Shader};
use gpufs_limits::Charge;
use parking_lot::Mutex;

use crate::command::{self, BufferCommand, New, RootCommand, ShaderCommand};
use crate::lines::Lines;
use crate::tree::Tree;
use crate::{Error, File, Result, Supervisor, image_file};

/// Replies that one open file holds unread.
pub const MAX_REPLY_BYTES: usize = 1 << 20;

/// Which file it is. Only `ctl` keeps a last reply: that of `users` could be a token.
#[derive(Clone, Copy, PartialEq)]
pub enum Commands {
    Ctl,
    Users,
    Kill,
}

pub struct Ctl {
    tree: Arc<Tree>,
    /// `None` for the root's.
    owner: Option<Object>,
    commands: Commands,
    /// A file that cannot be read queues no replies.
    readable: bool,
    lines: Lines,
    /// Not held while a command runs.
    replies: Mutex<Replies>,
    /// What dies with this file; `None` until `autofree`.
    owned: Mutex<Option<Vec<Owned>>>,
}

struct Replies {
    unread: VecDeque<u8>,
    origin: Origin,
    last: Option<String>,
    charge: Charge,
}

/// Whose replies `unread` holds.
#[derive(PartialEq)]
enum Origin {
    Undecided,
    LastCommand,
    ThisFile,
}

impl Replies {
    fn check_room(&mut self) -> Result<()> {
        if self.unread.len() >= MAX_REPLY_BYTES {
            let message = format!("this open file holds {MAX_REPLY_BYTES} bytes of replies; read them first");
            return Err(Error::new(libc::ENOBUFS, message));
        }
        Tree::hold(&mut self.charge, self.unread.capacity())
    }
}

enum Owned {
    Object(Object),
    Pool(Arc<Pool>),
}

impl Owned {
    fn id(&self) -> u32 {
        match self {
            Self::Object(object) => object.id(),
            Self::Pool(pool) => pool.id(),
        }
    }

    fn is_deleted(&self) -> bool {
        match self {
            Self::Object(object) => object.is_deleted(),
            Self::Pool(pool) => pool.is_deleted(),
        }
    }
}

impl Ctl {
    pub fn new(tree: Arc<Tree>, owner: Option<Object>, commands: Commands, readable: bool) -> Self {
        let (lines, charge) = (Lines::new(tree.space.account()), tree.space.account().no_overhead());
        let replies = Replies { unread: VecDeque::new(), origin: Origin::Undecided, last: None, charge };
        Self { tree, owner, commands, readable, lines, replies: Mutex::new(replies), owned: Mutex::default() }
    }

    fn users(&self) -> Option<&Arc<dyn Supervisor>> {
        self.tree.users().filter(|_| self.commands == Commands::Users)
    }

    /// Returns the reply: a line, or nothing.
    fn execute(&self, words: &[&str], cancel: &Cancel) -> Result<String> {
        if let Some(users) = self.users() {
            return self.check_room_for_reply().and_then(|()| users.change_users(words, self.readable));
        }
        match &self.owner {
            None if self.commands == Commands::Kill => crate::runs::kill(&self.tree, words).map(|()| String::new()),
            None => self.on_root(command::for_root(words)?),
            Some(object @ Object::Buffer(buffer)) => {
                self.on_buffer(object, buffer, command::for_buffer(words)?, cancel)
            }
            Some(object @ Object::Shader(shader)) => {
                self.on_shader(object, shader, command::for_shader(words)?, cancel)
            }
            Some(object @ (Object::Queue(_) | Object::Channel(_))) => {
                self.tree.space.set_name(object, command::for_queue(words)?)?;
                Ok(String::new())
            }
        }
    }

    fn on_root(&self, command: RootCommand) -> Result<String> {
        let space = &self.tree.space;
        match command {
            RootCommand::New(new) => return Ok(format!("{}\n", self.create(new)?)),
            RootCommand::ResizeSet { pool, set, count } => space.pool(pool)?.resize_set(set, count)?,
            RootCommand::Bind { buffer: Some(buffer), pool, set, binding, span, part } => {
                space.pool(pool)?.bind(set, binding, space.buffer(buffer)?, span, part)?;
            }
            RootCommand::Sampler { pool, set, binding, sampler } => {
                space.pool(pool)?.set_sampler(set, binding, sampler, space.account())?
            }
            RootCommand::Bind { buffer: None, pool, set, binding, .. } => space.pool(pool)?.unbind(set, binding)?,
            RootCommand::Delete(id) => {
                let object = space.object(id)?;
                self.tree.delete(&object);
                object.settle();
            }
            RootCommand::DeletePool(id) => space.delete_pool(&space.pool(id)?),
            RootCommand::Stop(id) => {
                let object = space.object(id)?;
                object.stop();
                object.settle();
            }
            RootCommand::Lookup { owner, name } => {
                self.check_room_for_reply()?;
                let (size, Addresses { surface, marker }) = space.lookup(owner.as_ref(), &name)?;
                return Ok(format!("{size} {surface:#x} {marker:#x}\n"));
            }
            RootCommand::Autofree => _ = self.owned.lock().get_or_insert_default(),
        }
        Ok(String::new())
    }

    fn on_buffer(&self, object: &Object, buffer: &Buffer, command: BufferCommand, cancel: &Cancel) -> Result<String> {
        match command {
            BufferCommand::Name(name) => self.tree.space.set_name(object, name)?,
            BufferCommand::Size(size) => buffer.fix_size(size)?,
            BufferCommand::Resident(guests) => {
                self.check_room_for_reply()?;
                let Addresses { surface, marker } = buffer.make_resident(&guests)?;
                return Ok(format!("{surface:#x} {marker:#x}\n"));
            }
            BufferCommand::Image(shape) => image_file::set_shape(buffer, shape)?,
            BufferCommand::Texture(texture) => buffer.set_texture(texture)?,
            BufferCommand::Evict => buffer.evict()?,
            BufferCommand::Wait { condition, value, timeout } => buffer.wait(condition, value, timeout, cancel)?,
        }
        Ok(String::new())
    }

    fn on_shader(
        &self,
        object: &Object,
        shader: &Arc<Shader>,
        command: ShaderCommand,
        cancel: &Cancel,
    ) -> Result<String> {
        let space = &self.tree.space;
        match command {
            ShaderCommand::Name(name) => space.set_name(object, name)?,
            ShaderCommand::Specialize(constant, value) => shader.specialize(&constant, value)?,
            ShaderCommand::Subgroup(lanes) => shader.set_subgroup_size(lanes)?,
            ShaderCommand::Allow(rule) => shader.allow(rule)?,
            ShaderCommand::Robust => shader.set_robust()?,
            ShaderCommand::Limits(limits) => shader.set_limits(limits)?,
            ShaderCommand::Compile(purpose) => shader.compile(purpose, cancel)?,
            ShaderCommand::Set { path, values } => shader.set_push_constant(path, values)?,
            ShaderCommand::UsePool(pool) => shader.use_pool(space.pool(pool)?)?,
            ShaderCommand::Run { entry, groups } => shader.run(entry, Grid::Direct(groups), cancel)?,
            ShaderCommand::RunIndirect { entry, buffer, offset } => {
                shader.run(entry, Grid::Indirect(space.buffer(buffer)?, offset), cancel)?;
            }
            ShaderCommand::Kernel(entry) => {
                self.check_room_for_reply()?;
                return Ok(format!("{:#x}\n", space.kernel(shader, entry)?));
            }
        }
        Ok(String::new())
    }

    fn check_room_for_reply(&self) -> Result<()> {
        self.replies.lock().check_room()
    }

    fn create(&self, new: New) -> Result<u32> {
        self.check_room_for_reply()?;
        let space = &self.tree.space;
        let made = match new {
            New::Buffer(size, placement) => Owned::Object(space.new_buffer(size, placement)?),
            New::Window { size, addresses } => Owned::Object(space.new_window(size, addresses)?),
            New::Shader => Owned::Object(space.new_shader()?),
            New::Queue { packets, overlaps } => Owned::Object(space.new_queue(packets, overlaps)?),
            New::Channel { address_bytes } => Owned::Object(space.new_channel(address_bytes)?),
            New::Pool { sets } => Owned::Pool(space.new_pool(sets)?),
        };
        let id = made.id();
        if let Some(owned) = &mut *self.owned.lock() {
            if owned.len() == owned.capacity() {
                // Forget the deleted, and leave room for as many as remain, so that this takes amortised constant time.
                owned.retain(|item| !item.is_deleted());
                owned.reserve(owned.len());
            }
            owned.push(made);
        }
        Ok(id)
    }

    /// Runs whole lines, up to the first that fails.
    fn run(&self, lines: &[u8], cancel: &Cancel) -> Result<()> {
        command::lines(lines).enumerate().try_for_each(|(done, words)| {
            let cut_short = || Error::new(libc::ECANCELED, format!("the write was interrupted after {done} commands"));
            let outcome = match words {
                Ok(_) if done > 0 && cancel.is_cancelled() => Err(cut_short()),
                words => words.and_then(|words| self.execute(&words, cancel)),
            };
            // `EINTR` would have the whole write made again.
            let outcome =
                outcome.map_err(|error| if done > 0 && error.errno == libc::EINTR { cut_short() } else { error });
            self.reply(&outcome);
            outcome.map(drop)
        })
    }

    /// A line that was held is gone once it has been tried, so there is nothing to try again after `EINTR`.
    fn run_last(&self, line: &[u8], cancel: &Cancel) -> Result<()> {
        self.run(line, cancel).map_err(|error| match error.errno {
            libc::EINTR => Error { errno: libc::ECANCELED, ..error },
            _ => error,
        })
    }

    fn reply(&self, outcome: &Result<String>) {
        let reply = outcome.clone().unwrap_or_else(|error| format!("error: {error}\n"));
        let mut replies = self.replies.lock();
        // Only an error can be left out: commands with a reply made sure of room first.
        if self.readable && (outcome.is_ok() || replies.check_room().is_ok()) {
            replies.unread.extend(reply.as_bytes());
        }
        if self.commands == Commands::Ctl {
            replies.last = Some(reply.clone());
            drop(replies);
            self.tree.set_last_reply(self.owner.as_ref(), reply);
        }
    }
}

impl File for Ctl {
    fn read(&self, _offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        self.lines.finish_for_read(|line| self.run_last(line, cancel))?;
        let mut replies = self.replies.lock();
        if replies.origin == Origin::Undecided {
            let text = match self.users() {
                Some(users) => users.list_users()?,
                None if self.commands == Commands::Kill => String::new(),
                None => self.tree.last_reply(self.owner.as_ref()),
            };
            (replies.unread, replies.origin) = (text.into_bytes().into(), Origin::LastCommand);
        }
        let count = replies.unread.len().min(into.len());
        into.iter_mut().zip(replies.unread.drain(..count)).for_each(|(to, byte)| *to = byte);
        if replies.unread.is_empty() && replies.charge.amount() > 0 {
            replies.unread = VecDeque::new();
            replies.charge.lower_to(0);
        }
        Ok(count)
    }

    fn write(&self, _offset: u64, data: &[u8], cancel: &Cancel) -> Result<()> {
        let mut replies = self.replies.lock();
        if replies.origin != Origin::ThisFile && !data.is_empty() {
            (replies.unread, replies.origin) = (VecDeque::new(), Origin::ThisFile);
        }
        drop(replies);
        self.lines.write(data, |lines| self.run(lines, cancel))
    }

    fn is_unfinished(&self) -> bool {
        self.lines.is_holding()
    }

    fn finish(&self, cancel: &Cancel) -> Result<()> {
        self.lines.finish(|line| self.run_last(line, cancel))
    }

    fn abandon(&self) -> Result<()> {
        self.lines.abandon().inspect_err(|error| self.reply(&Err(error.clone())))
    }

    fn last_reply(&self) -> Result<Option<String>> {
        Ok(self.replies.lock().last.clone())
    }
}

impl Drop for Ctl {
    fn drop(&mut self) {
        for item in self.owned.get_mut().iter().flatten() {
            match item {
                Owned::Object(object) => self.tree.delete(object),
                Owned::Pool(pool) => self.tree.space.delete_pool(pool),
            }
        }
    }
}
