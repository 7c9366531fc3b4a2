//! Lets the kernel map a `host` buffer's own memory. Reads and writes still come to the tree.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use fuser::{BackingId, INodeNo, InitFlags, KernelConfig, ReplyOpen};
use gpufs_wire::{File, Sharing};
use nix::sys::memfd::{MFdFlags, memfd_create};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Passthrough {
    allowed: OnceLock<bool>,
    /// The kernel wants one backing file for all the opens of an inode. Those opens keep it alive.
    backings: Mutex<HashMap<INodeNo, Weak<BackingId>>>,
}

impl Passthrough {
    /// Kernels before 6.9 do not offer it, and then `backing` finds that out.
    pub fn request(config: &mut KernelConfig) {
        if config.add_capabilities(InitFlags::FUSE_PASSTHROUGH).is_ok() {
            let _ = config.set_max_stack_depth(1);
        }
    }

    /// With `None`, a shared mapping of this open file fails.
    pub fn backing(&self, inode: INodeNo, file: &dyn File, reply: &ReplyOpen) -> Option<Arc<BackingId>> {
        if !self.is_allowed(reply) {
            return None;
        }
        let existing = |backings: &HashMap<_, Weak<_>>| backings.get(&inode).and_then(Weak::upgrade);
        if let Some(backing) = existing(&self.backings.lock()) {
            return Some(backing);
        }
        // A file's offsets are its backing file's, so a window that starts further in cannot be mapped.
        let shared = file.share(Sharing::Map).ok().flatten().filter(|shared| shared.offset == 0)?;
        let mut backings = self.backings.lock();
        existing(&backings).or_else(|| {
            let backing = Arc::new(reply.open_backing(shared.descriptors.first()?).ok()?);
            backings.insert(inode, Arc::downgrade(&backing));
            Some(backing)
        })
    }

    pub fn forget(&self, inode: INodeNo) {
        self.backings.lock().remove(&inode);
    }

    /// It takes `CAP_SYS_ADMIN`. The trial is on memory of our own: asking for a buffer's would fix its size for good.
    fn is_allowed(&self, reply: &ReplyOpen) -> bool {
        if let Some(allowed) = self.allowed.get() {
            return *allowed;
        }
        let trial = memfd_create("gpufs", MFdFlags::MFD_CLOEXEC);
        trial.is_ok_and(|memory| *self.allowed.get_or_init(|| reply.open_backing(memory).is_ok()))
    }
}
