//! What our own bindings need in order to hand buffers to other processes, and to outlive a server.

use crate::client::Sharing;
use crate::error::Outcome;
use crate::{Buffer, BusAddress, Device, Error, Pod, Result};

#[doc(hidden)]
impl Device {
    /// It makes no system call.
    pub fn is_connected(&self) -> bool {
        self.session.check_alive().is_ok()
    }

    /// Makes a round trip, and so fails even if the server has only just gone.
    pub fn ping(&self) -> crate::Result<()> {
        self.session.root().read("info").map(drop)
    }

    /// Opens a server that is inside this process to the user's other processes, and returns its address.
    pub fn listen(&self) -> Result<String> {
        self.session.own_server.as_ref().ok_or_else(|| Error::invalid("the device is another process's"))?.listen()
    }

    /// As `window`, for a process that has the memory mapped already.
    pub fn unmapped_window<T: Pod>(&self, address: BusAddress) -> Result<Buffer<T>> {
        Buffer::window(&self.session, address, false)
    }
}

#[doc(hidden)]
impl<T: Pod> Buffer<T> {
    /// After this, a child of `fork` inherits the mapped memory itself, and not a copy.
    pub fn prepare_for_fork(&self) -> Result<()> {
        self.file().share(Sharing::Fork).map(drop).lift()
    }
}
