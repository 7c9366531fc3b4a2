//! A server inside this process: all that the feature `embedded` adds.

use std::num::NonZeroUsize;

use crate::client::Client;
use crate::{Error, Result};

#[cfg(feature = "embedded")]
pub struct OwnServer(gpufs_server::Embedded);

#[cfg(feature = "embedded")]
impl OwnServer {
    pub fn start(device: &str, threads: Option<NonZeroUsize>) -> Result<(Client, Self)> {
        use crate::error::Outcome;
        let server = gpufs_server::embed(device, threads).lift()?;
        Ok((Client::embedded(server.root("").lift()?), Self(server)))
    }

    pub fn space(&self) -> Result<std::sync::Arc<gpufs_server::Space>> {
        crate::error::Outcome::lift(self.0.space())
    }

    pub fn listen(&self) -> Result<String> {
        self.0.listen().map_err(|cause| Error::new(libc::EIO, format!("cannot listen on a socket: {cause}")))
    }
}

#[cfg(not(feature = "embedded"))]
pub enum OwnServer {}

#[cfg(not(feature = "embedded"))]
impl OwnServer {
    pub fn start(_: &str, _: Option<NonZeroUsize>) -> Result<(Client, Self)> {
        let problem = "this program was built without gpufs's feature `embedded`, so it needs a server: set GPUFS";
        Err(Error::new(libc::EOPNOTSUPP, problem))
    }

    pub fn listen(&self) -> Result<String> {
        match *self {}
    }
}
