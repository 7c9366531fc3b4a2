//! Connections that have not attached, and so are on nobody's account.
//!
//! They may wait as long as they like, as a virtual machine's does from its start until it mounts. But when there are too
//! many, the oldest from wherever most of them come is hung up on. So a flood displaces only itself.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use gpufs_wire::ninep::Socket;
use parking_lot::Mutex;

use super::Origin;

/// The listener's number, since guests with sockets of their own may share a uid; and the origin.
type Source = (u64, Origin);

pub struct Unattached {
    capacity: usize,
    /// The oldest first.
    waiting: Mutex<HashMap<Source, VecDeque<Arc<Socket>>>>,
}

/// The connection counts as unattached until this is dropped.
pub struct Waiting {
    unattached: Arc<Unattached>,
    source: Source,
    socket: Arc<Socket>,
}

impl Unattached {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, waiting: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, source: Source, socket: &Arc<Socket>) -> Waiting {
        let mut waiting = self.waiting.lock();
        if waiting.values().map(VecDeque::len).sum::<usize>() >= self.capacity {
            let longest = waiting.values_mut().max_by_key(|queue| queue.len());
            longest.and_then(VecDeque::pop_front).inspect(|oldest| oldest.hang_up());
        }
        waiting.entry(source).or_default().push_back(socket.clone());
        Waiting { unattached: self.clone(), source, socket: socket.clone() }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        let mut waiting = self.unattached.waiting.lock();
        if let Some(queue) = waiting.get_mut(&self.source) {
            queue.retain(|socket| !Arc::ptr_eq(socket, &self.socket));
            if queue.is_empty() {
                waiting.remove(&self.source);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_flood_displaces_only_itself() {
        let unattached = Unattached::new(4);
        let enter = |uid| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            (unattached.enter((0, Origin::Uid(uid)), &Arc::new(ours.into())), Socket::from(theirs))
        };
        let callers = [1, 2, 2, 2, 2, 2, 3].map(enter);
        let hung_up = callers.each_ref().map(|(_, socket)| socket.await_hang_up(Duration::ZERO));
        assert_eq!(hung_up, [false, true, true, true, false, false, false]);
        drop(callers);
        assert!(unattached.waiting.lock().is_empty());
    }
}
