//! Each FUSE request as calls on the tree.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fuser::{
    BsdFileFlags, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, InitFlags,
    KernelConfig, LockOwner, OpenAccMode, OpenFlags, Owner, RenameFlags, ReplyAttr, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyOpen, ReplyWrite, Request, RequestId, TimeOrNow, Version, WriteFlags,
};
use gpufs_wire::{File, Kind, Node, OpenMode, Stat};
use nix::unistd::{getegid, geteuid};
use parking_lot::Mutex;

use crate::fuse::handles::Handles;
use crate::fuse::inodes::{Inode, Inodes};
use crate::fuse::open::{OpenFile, UNKNOWN_SIZE};
use crate::fuse::passthrough::Passthrough;
use crate::fuse::replies::Replies;
use crate::fuse::transfers::{Read, Transfers, Write};
use crate::fuse::writer::Sender;

/// How long the kernel may trust a name or a size.
const TTL: Duration = Duration::ZERO;

/// `cat` and `cp` size their reads by this. It is the most that the kernel sends at once, by default.
const DATA_BLOCK: u32 = 1 << 20;

/// That of Linux 6.16. Before it, a `close` that is to be reported first waits for any write to the same open file, and
/// no signal ends that wait. So a child that had inherited a ctl file could not exit during a run.
const CLOSE_NEVER_WAITS: Version = Version(7, 44);

pub struct TreeFilesystem {
    inodes: Mutex<Inodes>,
    files: Handles<OpenFile>,
    /// Each open directory, as it was when it was last read from its start.
    listings: Handles<Mutex<Vec<Stat>>>,
    transfers: Arc<Transfers>,
    replies: Arc<Replies>,
    passthrough: Passthrough,
    close_waits_for_writes: bool,
    /// Held while a file closes. `close` does not wait for that, so the requests that follow it do: they must not see
    /// the objects that `autofree` is deleting.
    closing: Mutex<()>,
    owner: Owner,
}

fn errno(error: gpufs_wire::Error) -> Errno {
    Errno::from_i32(error.errno)
}

fn is_finished_by_close(kind: Kind) -> bool {
    matches!(kind, Kind::Ctl | Kind::Queue | Kind::Marker | Kind::Image)
}

fn file_type(stat: &Stat) -> FileType {
    if stat.kind == Kind::Directory { FileType::Directory } else { FileType::RegularFile }
}

impl TreeFilesystem {
    pub fn new(root: Arc<dyn Node>, transfers: Arc<Transfers>) -> Self {
        Self {
            inodes: Mutex::new(Inodes::new(root)),
            files: Handles::new(),
            listings: Handles::new(),
            transfers,
            replies: Arc::default(),
            passthrough: Passthrough::default(),
            close_waits_for_writes: true,
            closing: Mutex::default(),
            owner: Owner { uid: geteuid().as_raw(), gid: getegid().as_raw() },
        }
    }

    fn await_closes(&self) {
        drop(self.closing.lock());
    }

    fn inode(&self, number: INodeNo) -> Result<Inode, Errno> {
        self.await_closes();
        self.inodes.lock().get(number)
    }

    fn file(&self, handle: FileHandle) -> Result<Arc<OpenFile>, Errno> {
        self.await_closes();
        self.files.get(handle)
    }

    fn attributes(&self, stat: &Stat) -> FileAttr {
        let (size, blksize) =
            if stat.kind.is_data() { (stat.len, DATA_BLOCK) } else { (UNKNOWN_SIZE as u64, UNKNOWN_SIZE as u32) };
        // Only the mount's owner gets in, whatever these say. They are what `cp` gives its copy of a file.
        let perm = match (stat.kind, stat.writable) {
            (Kind::Directory, _) => 0o755,
            (_, true) => 0o644,
            (_, false) => 0o444,
        };
        let now = SystemTime::now();
        FileAttr {
            ino: INodeNo(stat.id),
            size,
            blocks: size.div_ceil(512),
            atime: now,
            mtime: now,
            ctime: now,
            crtime: now,
            kind: file_type(stat),
            perm,
            nlink: 1,
            uid: self.owner.uid,
            gid: self.owner.gid,
            rdev: 0,
            blksize,
            flags: 0,
        }
    }

    /// In this reply `ino` is the number for later requests. `stat` asks again, and sees the tree's id.
    fn look_up(&self, parent: INodeNo, name: &OsStr) -> Result<FileAttr, Errno> {
        let name = name.to_str().ok_or(Errno::ENOENT)?;
        let node = self.inode(parent)?.node.walk(name).map_err(errno)?;
        let stat = node.stat().map_err(errno)?;
        let ino = self.inodes.lock().remember(parent, name, &node, &stat);
        Ok(FileAttr { ino, ..self.attributes(&stat) })
    }

    fn reply_attributes(&self, request: &Request, number: INodeNo, new_len: Option<u64>, reply: ReplyAttr) {
        let stat = self.inode(number).and_then(|Inode { node, .. }| {
            let truncated = new_len.map_or(Ok(()), |len| self.replies.noted(request.pid(), node.truncate(len)));
            truncated.and_then(|()| node.stat()).map_err(errno)
        });
        match stat {
            Ok(stat) => reply.attr(&TTL, &self.attributes(&stat)),
            Err(errno) => reply.error(errno),
        }
    }

    fn open_file(&self, thread: u32, number: INodeNo, flags: OpenFlags) -> Result<(Box<dyn File>, Inode), Errno> {
        let inode = self.inode(number)?;
        let mode = OpenMode {
            read: flags.acc_mode() != OpenAccMode::O_WRONLY,
            write: flags.acc_mode() != OpenAccMode::O_RDONLY,
            truncate: flags.0 & libc::O_TRUNC != 0,
        };
        Ok((self.replies.noted(thread, inode.node.open(mode)).map_err(errno)?, inode))
    }

    fn list(&self, number: INodeNo, handle: FileHandle, offset: u64, reply: &mut ReplyDirectory) -> Result<(), Errno> {
        let listing = self.listings.get(handle)?;
        let mut entries = listing.lock();
        if offset == 0 || entries.is_empty() {
            let Inode { node, parent_id, .. } = self.inode(number)?;
            let dot = Stat { name: ".".into(), ..node.stat().map_err(errno)? };
            let dot_dot = Stat { name: "..".into(), id: parent_id.unwrap_or(dot.id), ..dot.clone() };
            *entries = [dot, dot_dot].into_iter().chain(node.list().map_err(errno)?).collect();
        }
        for (index, entry) in entries.iter().enumerate().skip(offset as usize) {
            if reply.add(INodeNo(entry.id), index as u64 + 1, file_type(entry), &entry.name) {
                break;
            }
        }
        Ok(())
    }
}

impl Filesystem for TreeFilesystem {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Each only saves time. Never ask for FUSE_DIRECT_IO_ALLOW_MMAP: a shared mapping would be a stale copy.
        let wanted = InitFlags::FUSE_ATOMIC_O_TRUNC | InitFlags::FUSE_PARALLEL_DIROPS;
        let _ = config.add_capabilities(wanted & config.capabilities());
        Passthrough::request(config);
        self.close_waits_for_writes = config.kernel_abi() < CLOSE_NEVER_WAITS;
        Ok(())
    }

    fn interrupt(&self, _: &Request, id: RequestId) -> Result<(), Errno> {
        // The transfer may be just starting, so fuser is to ask again for as long as the request is unanswered.
        if self.transfers.interrupt(id) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.look_up(parent, name) {
            Ok(attributes) => reply.entry(&TTL, &attributes, Generation(0)),
            Err(errno) => reply.error(errno),
        }
    }

    fn forget(&self, _: &Request, number: INodeNo, lookups: u64) {
        let forgotten = self.inodes.lock().forget(number, lookups);
        if forgotten.is_some() {
            self.passthrough.forget(number);
        }
    }

    fn getattr(&self, request: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.reply_attributes(request, number, None, reply);
    }

    /// Modes, owners and times are accepted and ignored, so that `cp -p` works.
    fn setattr(
        &self,
        request: &Request,
        number: INodeNo,
        _mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        size: Option<u64>,
        _atime: Option<TimeOrNow>,
        _mtime: Option<TimeOrNow>,
        _ctime: Option<SystemTime>,
        _: Option<FileHandle>,
        _crtime: Option<SystemTime>,
        _chgtime: Option<SystemTime>,
        _bkuptime: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _kill_suid_gid: bool,
        reply: ReplyAttr,
    ) {
        self.reply_attributes(request, number, size, reply);
    }

    fn open(&self, request: &Request, number: INodeNo, flags: OpenFlags, _kill_suid_gid: bool, reply: ReplyOpen) {
        let (file, inode) = match self.open_file(request.pid(), number, flags) {
            Ok(opened) => opened,
            Err(errno) => return reply.error(errno),
        };
        let backing = inode.kind.is_data().then(|| self.passthrough.backing(number, &*file, &reply)).flatten();
        let wants_closes = flags.acc_mode() != OpenAccMode::O_RDONLY
            && is_finished_by_close(inode.kind)
            && !(inode.may_block && self.close_waits_for_writes);
        let mut flags = FopenFlags::FOPEN_DIRECT_IO;
        flags.set(FopenFlags::FOPEN_NOFLUSH, !wants_closes);
        let handle =
            self.files.insert(OpenFile::new(file, inode, request.pid(), self.replies.clone(), backing.clone()));
        match backing {
            Some(backing) => reply.opened_passthrough(handle, flags, &backing),
            None => reply.opened(handle, flags),
        }
    }

    fn read(
        &self,
        request: &Request,
        number: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        lock_owner: Option<LockOwner>,
        reply: ReplyData,
    ) {
        // Only a read that comes straight from a process has an owner.
        let cache = lock_owner.is_none().then_some(number);
        self.transfers.retries.note_read(handle, request.pid());
        match self.file(handle) {
            Ok(file) => self.transfers.read(request, Read { file, offset, len: size as usize, cache }, reply),
            Err(errno) => reply.error(errno),
        }
    }

    fn write(
        &self,
        request: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        _: WriteFlags,
        flags: OpenFlags,
        process: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let (append, sender) = (flags.0 & libc::O_APPEND != 0, Sender { thread: request.pid(), process });
        match self.file(handle) {
            Ok(file) => self.transfers.write(request, Write { handle, sender, file, offset, append }, data, reply),
            Err(errno) => reply.error(errno),
        }
    }

    fn flush(&self, request: &Request, _: INodeNo, handle: FileHandle, process: LockOwner, reply: ReplyEmpty) {
        let closer = Sender { thread: request.pid(), process: Some(process) };
        let ended =
            self.file(handle).ok().filter(|file| is_finished_by_close(file.inode.kind) && file.is_ended_by(closer));
        match ended {
            Some(file) => {
                self.transfers.retries.forget(handle, Some(closer.thread));
                self.transfers.finish(request, file, reply);
            }
            None => reply.ok(),
        }
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _flush: bool,
        reply: ReplyEmpty,
    ) {
        let closing = self.closing.lock();
        self.transfers.retries.forget(handle, None);
        if let Some(file) = self.files.remove(handle).filter(|file| file.awaits_finish()) {
            self.transfers.finish_late(file);
        }
        drop(closing);
        reply.ok();
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.opened(self.listings.insert(Mutex::default()), FopenFlags::empty());
    }

    fn readdir(&self, _: &Request, number: INodeNo, handle: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        match self.list(number, handle, offset, &mut reply) {
            Ok(()) => reply.ok(),
            Err(errno) => reply.error(errno),
        }
    }

    fn releasedir(&self, _: &Request, _: INodeNo, handle: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.listings.remove(handle);
        reply.ok();
    }

    // Only commands to ctl make and delete files. With no `create`, the kernel uses `mknod`.

    fn mknod(&self, _: &Request, _: INodeNo, _: &OsStr, _: u32, _: u32, _: u32, _: Owner, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn mkdir(&self, _: &Request, _: INodeNo, _: &OsStr, _: u32, _: u32, _: Owner, reply: ReplyEntry) {
        reply.error(Errno::EPERM);
    }

    fn unlink(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EPERM);
    }

    fn rmdir(&self, _: &Request, _: INodeNo, _: &OsStr, reply: ReplyEmpty) {
        reply.error(Errno::EPERM);
    }

    fn rename(
        &self,
        _: &Request,
        _: INodeNo,
        _: &OsStr,
        _: INodeNo,
        _: &OsStr,
        _: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        reply.error(Errno::EPERM);
    }
}
