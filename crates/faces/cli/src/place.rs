//! How a command line names a buffer of another process.

use std::fmt;
use std::str::FromStr;

use gpufs_library::BusAddress;

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// `NAME` or `USER/NAME`.
    Name(String),
    Address(BusAddress),
}

impl FromStr for Place {
    type Err = String;

    /// An address is the reply to `lookup`, with commas if the shell makes blanks awkward.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(address) = text.replace(',', " ").parse() {
            Ok(Self::Address(address))
        } else if text.is_empty() || text.contains(|c: char| c == ',' || c.is_whitespace() || c.is_control()) {
            Err("it needs a name, or a bus address as SIZE,0xSURFACE,0xMARKER".into())
        } else {
            Ok(Self::Name(text.into()))
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(address) => write!(f, "{:#x}", address.surface),
        }
    }
}

/// `WIDTHxHEIGHT`
pub fn sides(text: &str) -> Result<[u32; 2], String> {
    let side = |side: &str| side.trim().parse().ok().filter(|&side| side > 0);
    let sides = text.split_once(['x', 'X']).and_then(|(width, height)| Some([side(width)?, side(height)?]));
    sides.ok_or_else(|| "it needs a width and a height, as in 1920x1080".into())
}
