//! Whether a connection still stands.

use crate::Device;

impl Device {
    /// For our own bindings, which connect again when a server has come back. It makes no system call.
    #[doc(hidden)]
    pub fn is_connected(&self) -> bool {
        self.session.check_alive().is_ok()
    }
}
