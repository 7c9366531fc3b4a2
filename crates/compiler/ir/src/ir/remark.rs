//! What a shader means beyond what it computes. None of it changes a result, and only a checker reads it.

use super::{Location, MemoryId, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    /// The invocation's earlier accesses come before its later barriers and atomics, for all others within `reach`.
    Release { reach: Reach, workgroup_memory: bool, buffers: bool },
    /// The active lanes wait for each other.
    SubgroupBarrier,
    /// A function's variable starts a new life, unwritten.
    Declare(MemoryId),
    /// These were just loaded, as the parts of one composite.
    Parts(Vec<Value>),
    /// These are about to be stored in a buffer, as one scalar or one composite.
    Output(MemoryId, Vec<Value>),
    /// The accesses to an image that follow are to the texel with this x, y, z and level.
    Texel(Vec<Value>),
    /// An operation on cooperative matrices follows, which takes all the lanes of a subgroup. A load or a store has two
    /// `I64`s, its offset and its stride in bytes. Each must be the same in all lanes, and a multiple of `alignment`.
    Matrix { place: Vec<Value>, alignment: u32 },
    /// Whether robust buffer access covers the accesses that follow. It does until this says otherwise.
    Robust(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Subgroup,
    Workgroup,
    Device,
}

/// Why a value is undefined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// It is a variable with this name, or a part of one, that was never written.
    Unwritten { name: String, is_part: bool },
    /// An operation got operands for which it has no result.
    Arithmetic(&'static str, Option<Location>),
    /// An index passed the end of the vector with this name.
    Component(String, Option<Location>),
}

/// The kernel's last buffer, to which `debugPrintfEXT` appends. It is made of `u64`s, and starts as zeroes.
///
/// A message is its format's index plus 1, its workgroup's three ids, and the bits of each argument's scalars.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Prints {
    pub formats: Vec<Format>,
}

impl Prints {
    /// The word that counts those that messages have asked for.
    pub const TAKEN: usize = 0;
    /// The word that counts the messages that did not fit.
    pub const DROPPED: usize = 1;
    pub const FIRST_MESSAGE: usize = 2;
    pub const WORDS: usize = 1 << 16;
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Format {
    /// The user's text.
    pub text: String,
    /// The types of each argument's scalars.
    pub arguments: Vec<Vec<super::Type>>,
}
