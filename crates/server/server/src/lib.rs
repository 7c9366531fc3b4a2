//! Serves the tree: over 9P, as a mount, or inside the program that uses it.

pub mod devices;
mod embed;
#[cfg(feature = "mount")]
pub mod fuse;
#[cfg(feature = "shared")]
mod heap;
#[cfg(feature = "shared")]
pub mod link;
pub mod ninep;
#[cfg(feature = "shared")]
pub mod shared;
#[cfg(feature = "shared")]
pub mod worker;

pub use embed::{Embedded, embed};
pub use gpufs_engine::{Call, CallSize, Operand, Space};
use gpufs_tree::User;

/// A local user is their uid, whether they come through a socket or a mount.
fn local_user(uid: u32) -> User {
    User::new(&uid.to_string())
}

fn own_user() -> User {
    local_user(nix::unistd::geteuid().as_raw())
}
