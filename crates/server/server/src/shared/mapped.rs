//! Memory that a worker has let go of, and that another process still has mapped or open. It counts against its owner's
//! limit until the kernel frees it, which inotify tells of.

use std::collections::{HashMap, HashSet};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::{fs, io, thread};

use gpufs_limits::{Account, Charge, Limit};
use gpufs_shm::Region;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use parking_lot::Mutex;

/// One user's. Each holds a reference to this.
#[derive(Default)]
pub struct Watches;

struct Watched {
    bytes: u64,
    is_overhead: bool,
    /// Nothing until the worker has let go.
    charge: Option<Charge>,
    _of: Arc<Watches>,
}

pub struct MappedMemory {
    inotify: Inotify,
    /// For all of this uid.
    max_watches: usize,
    /// By watch.
    files: Mutex<HashMap<i32, Watched>>,
}

impl MappedMemory {
    /// Fails if the kernel does not tell when a memfd is freed.
    pub fn start() -> io::Result<Arc<Self>> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)?;
        let max_watches =
            fs::read_to_string("/proc/sys/fs/inotify/max_user_watches")?.trim().parse().map_err(io::Error::other)?;
        let this = Arc::new(Self { inotify, max_watches, files: Mutex::default() });
        this.watch(Region::create(1)?.fd()?, 0, false, &Arc::default())?;
        this.collect();
        if !this.files.lock().is_empty() {
            return Err(io::Error::other("inotify does not tell of it"));
        }
        let mapped = this.clone();
        thread::Builder::new().name("mapped".into()).spawn(move || {
            loop {
                _ = poll(&mut [PollFd::new(mapped.inotify.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
                mapped.collect();
            }
        })?;
        Ok(this)
    }

    /// A user may have as many as are left for the others.
    pub fn watch(&self, memory: BorrowedFd, bytes: u64, is_overhead: bool, of: &Arc<Watches>) -> io::Result<i32> {
        let (mut files, path) = (self.files.lock(), format!("/proc/self/fd/{}", memory.as_raw_fd()));
        if files.len() + Arc::strong_count(of) > self.max_watches {
            return Err(io::Error::other("this user has their share of fs.inotify.max_user_watches"));
        }
        // A file that is watched already is another's.
        let flags = AddWatchFlags::IN_DELETE_SELF | AddWatchFlags::from_bits_retain(libc::IN_MASK_CREATE);
        let watch = self.inotify.add_watch(&*path, flags)?.as_raw();
        files.insert(watch, Watched { bytes, is_overhead, charge: None, _of: of.clone() });
        Ok(watch)
    }

    /// For when the worker no longer counts it. It comes out of the worker's `lease`, which must then be granted anew.
    pub fn charge(&self, watch: i32, account: &Account, lease: Option<&mut [Charge; 2]>) {
        self.collect();
        let mut files = self.files.lock();
        let (Some(Watched { bytes, is_overhead, charge: held, .. }), Ok(plain)) =
            (files.get_mut(&watch), account.charge(Limit::Memory, 0))
        else {
            return;
        };

        if let Some(lease) = lease.map(|both| &mut both[usize::from(*is_overhead)]) {
            lease.lower_to(lease.amount().saturating_sub(*bytes));
        }
        held.insert(if *is_overhead { account.no_overhead() } else { plain }).force(*bytes);
    }

    /// Ends the charges for all that the kernel has freed by now.
    pub fn collect(&self) {
        let mut files = self.files.lock();
        while let Ok(events) = self.inotify.read_events() {
            events.iter().for_each(|event| _ = files.remove(&event.wd.as_raw()));
            if events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW)) {
                let live = self.watches();
                files.retain(|watch, _| live.contains(watch));
            }
        }
    }

    /// Those that the kernel still has.
    fn watches(&self) -> HashSet<i32> {
        let text =
            fs::read_to_string(format!("/proc/self/fdinfo/{}", self.inotify.as_fd().as_raw_fd())).unwrap_or_default();
        let watch = |line: &str| i32::from_str_radix(line.strip_prefix("inotify wd:")?.split(' ').next()?, 16).ok();
        text.lines().filter_map(watch).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_leaves_watches_for_the_next() {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).unwrap();
        let (mapped, mut kept) = (MappedMemory { inotify, max_watches: 16, files: Mutex::default() }, Vec::new());
        let mut take_all = |user: Arc<Watches>| {
            let watch = |region: &Region| mapped.watch(region.fd().unwrap(), 1, false, &user).is_ok();
            kept.extend(std::iter::repeat_with(|| Region::create(1).unwrap()).take_while(watch));
            Arc::strong_count(&user) - 1
        };
        assert_eq!([(); 3].map(|()| take_all(Arc::default())), [8, 4, 2]);
    }

    #[test]
    fn a_mapping_keeps_the_charge() {
        let (mapped, account) = (MappedMemory::start().unwrap(), Account::private());
        let region = Region::create(8192).unwrap();
        let watch = mapped.watch(region.fd().unwrap(), 8192, false, &Arc::default()).unwrap();
        assert!(mapped.watch(region.fd().unwrap(), 1, false, &Arc::default()).is_err());
        let region = region.without_descriptor();
        mapped.charge(watch, &account, None);
        assert_eq!((account.meter(Limit::Memory).used(), mapped.watches()), (8192, [watch].into()));
        drop(region);
        mapped.collect();
        assert_eq!(account.meter(Limit::Memory).used(), 0);
    }
}
