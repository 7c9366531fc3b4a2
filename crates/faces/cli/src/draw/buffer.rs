//! Finds the buffer that a command line names.

use anyhow::Result;
use gpufs_library::client::{Address, Cancel, Client, Ctl, on_demand, token_from_env};

use crate::connection::Remote;
use crate::place::Place;

/// Of a picture, of which two copies are held. No screen is near this.
pub const MAX_BYTES: u64 = 1 << 30;

pub fn connect(remote: &Remote) -> Result<Client> {
    if remote.address()?.is_none()
        && let socket @ Address::Unix(path) = &Address::default_socket()?
    {
        let device = remote.device.as_deref().unwrap_or_default();
        return Ok(on_demand::connect_or_start(path, || Client::connect(socket, device, token_from_env()))?);
    }
    remote.client()
}

/// The path of the buffer's directory, or of a window on it. `None` if no buffer has the name yet.
pub fn find(client: &Client, root: &Ctl, place: &Place, cancel: &Cancel) -> Result<Option<String>> {
    let address = match place {
        Place::Address(address) => address.to_string(),
        Place::Name(id) if id.parse::<u32>().is_ok() => return Ok(Some(id.clone())),
        Place::Name(name) => {
            // In this order, a buffer of our own is never taken for another's, whose shape cannot be read.
            let found = root.command(&format!("lookup {name}"), cancel);
            match found {
                _ if !name.contains('/') && client.walk(&format!("named/{name}")).is_ok() => {
                    return Ok(Some(format!("named/{name}")));
                }
                Err(error) if error.errno == libc::ENOENT => return Ok(None),
                found => found?,
            }
        }
    };
    Ok(Some(root.command(&format!("autofree\nn x {address}"), cancel)?))
}
