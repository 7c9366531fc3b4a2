//! What a device can do, as its tree said when it was opened.

use gpufs_wire::Capabilities;

use crate::Device;

impl Device {
    /// For our own faces. It asks nothing of the server.
    #[doc(hidden)]
    pub fn capabilities(&self) -> &Capabilities {
        &self.root_info.device
    }
}
