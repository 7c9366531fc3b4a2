//! Where a server listens.

use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

const SOCKET_NAME: &str = "gpufs.sock";

/// `unix!PATH`, `tcp!HOST!PORT`, `vsock!CID!PORT`, a path or `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp { host: String, port: u16 },
    Vsock { cid: u32, port: u32 },
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    #[error("an address is unix!PATH, tcp!HOST!PORT, vsock!CID!PORT, a path or HOST:PORT")]
    Malformed,
    #[error("the port {0:?} is not a number from 0 to 65535")]
    Port(String),
    #[error("a vsock address is vsock!CID!PORT: two numbers, where CID may also be 'host', or 'any' to listen")]
    Vsock,
    #[error("unknown network {0:?}; use unix!PATH, tcp!HOST!PORT or vsock!CID!PORT")]
    Network(String),
    #[error("an address is no URL; leave out {0}://, as in HOST:PORT or a socket's path")]
    Url(String),
}

impl Address {
    /// `gpufs.sock` in `XDG_RUNTIME_DIR`, or else in a temporary folder that only this user can enter.
    pub fn default_socket() -> io::Result<Self> {
        Ok(Self::Unix(crate::installation::runtime_folder()?.join(SOCKET_NAME)))
    }

    fn vsock(text: &str) -> Option<Self> {
        let (cid, port) = text.split_once('!')?;
        let cid = match cid {
            "any" | "*" | "-1" => libc::VMADDR_CID_ANY,
            "host" => libc::VMADDR_CID_HOST,
            _ => cid.parse().ok()?,
        };
        Some(Self::Vsock { cid, port: port.parse().ok().filter(|&port| port != libc::VMADDR_PORT_ANY)? })
    }

    fn tcp(host: &str, port: &str) -> Result<Self, AddressError> {
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if host.is_empty() {
            return Err(AddressError::Malformed);
        }
        // Plan 9's way to listen on every interface.
        let host = if host == "*" { "0.0.0.0" } else { host };
        Ok(Self::Tcp { host: host.into(), port: port.parse().map_err(|_| AddressError::Port(port.into()))? })
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if let Some((scheme, _)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains(['/', '!'])) {
            return Err(AddressError::Url(scheme.into()));
        }
        match text.split_once('!') {
            Some(("unix", "")) => Err(AddressError::Malformed),
            Some(("unix", path)) => Ok(Self::Unix(path.into())),
            Some(("tcp", rest)) => {
                let (host, port) = rest.split_once('!').ok_or(AddressError::Malformed)?;
                Self::tcp(host, port)
            }
            Some(("vsock", rest)) => Self::vsock(rest).ok_or(AddressError::Vsock),
            Some((network, _)) if !network.contains('/') => Err(AddressError::Network(network.into())),
            _ if text.is_empty() => Err(AddressError::Malformed),
            _ => match text.rsplit_once(':') {
                Some((host, port)) if !text.contains('/') => Self::tcp(host, port),
                _ => Ok(Self::Unix(text.into())),
            },
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix!{}", path.display()),
            Self::Tcp { host, port } => write!(f, "tcp!{host}!{port}"),
            Self::Vsock { cid: libc::VMADDR_CID_ANY, port } => write!(f, "vsock!any!{port}"),
            Self::Vsock { cid, port } => write!(f, "vsock!{cid}!{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_parses_to_its_canonical_form() {
        for (text, canonical) in [
            ("unix!/run/a!b", "unix!/run/a!b"),
            ("/run/a:1", "unix!/run/a:1"),
            ("./a!b", "unix!./a!b"),
            ("socket", "unix!socket"),
            ("tcp!host!564", "tcp!host!564"),
            ("tcp!::1!564", "tcp!::1!564"),
            ("vsock!host!70000", "vsock!2!70000"),
            ("vsock!*!564", "vsock!any!564"),
            ("host:564", "tcp!host!564"),
            ("[::1]:564", "tcp!::1!564"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn bad_addresses_name_their_fault() {
        for (text, error) in [
            ("", AddressError::Malformed),
            ("unix!", AddressError::Malformed),
            ("tcp!host", AddressError::Malformed),
            (":564", AddressError::Malformed),
            ("host:65536", AddressError::Port("65536".into())),
            ("vsock!guest!564", AddressError::Vsock),
            ("http://host:564", AddressError::Url("http".into())),
            ("udp!host!564", AddressError::Network("udp".into())),
        ] {
            assert_eq!(text.parse::<Address>(), Err(error));
        }
    }
}
