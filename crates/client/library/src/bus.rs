//! Places on the bus.

use std::fmt;
use std::str::FromStr;

use crate::session::hexadecimal;
use crate::{Error, Result};

/// All that another process or device needs to reach a buffer.
///
/// As text it is `SIZE 0xSURFACE 0xMARKER`: the reply to `lookup`, and the arguments of `n x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BusAddress {
    /// In bytes.
    pub size: u64,
    /// The address of the first byte.
    pub surface: u64,
    /// The address of the marker.
    pub marker: u64,
}

impl BusAddress {
    /// From numbers that were passed some other way.
    pub fn new(size: u64, surface: u64, marker: u64) -> Self {
        Self { size, surface, marker }
    }
}

impl fmt::Display for BusAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:#x} {:#x}", self.size, self.surface, self.marker)
    }
}

impl FromStr for BusAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.split_whitespace().map(|word| hexadecimal(word).or_else(|| word.parse().ok()));
        match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[size, surface, marker]) => Ok(Self { size, surface, marker }),
            _ => Err(Error::invalid(format_args!("{text:?} is not of the form SIZE 0xSURFACE 0xMARKER"))),
        }
    }
}
