//! What the supervisor and a worker say to each other. Each variant names its reply, unless that is `()`.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::PathBuf;

use gpufs_engine::Change;
use gpufs_limits::{Amounts, Machine, Settings};
use gpufs_tree::stats::Samples;
use serde::{Deserialize, Serialize};

use crate::ninep::Handover;

/// The hidden subcommand that is a worker. Its standard input is the link.
pub const COMMAND: &str = "worker";

/// A worker's first message.
#[derive(Serialize, Deserialize)]
pub enum Start {
    /// Open these devices, or all; reply with a `Survey`, and end.
    Survey {
        devices: Vec<String>,
        threads: Option<NonZeroUsize>,
    },
    Serve(Box<Assignment>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Survey {
    /// The text of each one's `Capabilities`, the default first.
    pub devices: Vec<String>,
    /// Its path, its file and its version.
    pub libllvm: Option<(PathBuf, PathBuf, u32)>,
    /// Those that the devices loaded.
    pub libraries: Vec<PathBuf>,
    /// What this kernel cannot confine, each as a sentence.
    pub unconfined: Vec<String>,
}

/// What is the same for all workers.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setup {
    pub survey: Survey,
    pub threads: Option<NonZeroUsize>,
    pub owner: String,
    pub defaults: Settings,
    pub machine: Machine,
    /// Files and folders that a worker may read.
    pub readable: Vec<PathBuf>,
    pub counts_mapped_memory: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub setup: Setup,
    pub user: String,
    pub settings: Settings,
    /// Its part of the bus.
    pub slice: Range<u64>,
    pub cache: Option<PathBuf>,
    /// Why the one before it ended, unless that was for lack of work.
    pub last_ending: Option<String>,
}

/// What a connection's further attaches get with no token.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum WithoutToken {
    SameUser,
    OtherUser,
    Nobody,
}

/// None of these makes the worker ask for one of `Others`, so no two workers can wait for each other.
#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    /// With the socket. The reply comes before the socket is touched, so another can have it if there is none.
    Adopt(Handover, WithoutToken),
    /// The user's own limits, which are merged with the earlier ones.
    Limits(Settings),
    /// `Option<Terms>`, with the loan's descriptors.
    Lend {
        guest: String,
        address: u64,
    },
    /// `Option<(u64, Addresses)>`
    LookUp {
        guest: String,
        name: String,
        device: String,
    },
    Apply(Range<u64>, Change),
    Forget {
        guest: String,
    },
    /// `Samples`
    Samples,
    /// `Runs`
    Runs,
    Kill {
        device: Option<String>,
        id: u32,
    },
    /// `Status`
    Status,
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub connections: u64,
    pub has_objects: bool,
}

#[derive(Serialize, Deserialize)]
pub enum ToSupervisor {
    Own(Own),
    Others(Others),
}

/// What concerns this worker alone. It is done at once, and in order.
#[derive(Serialize, Deserialize)]
pub enum Own {
    /// `Result<(), Exceeded>`. With `only_lower`, neither amount is raised.
    Lease {
        gpu: Option<String>,
        amounts: Amounts,
        only_lower: bool,
    },
    /// With a memfd that is about to go to another process, and must not if this fails.
    Shared {
        key: u64,
        bytes: u64,
        is_overhead: bool,
    },
    /// The worker has let go of it.
    Freed {
        key: u64,
    },
    Event(Event),
    /// It has nothing, after so many connections, and may be ended.
    Idle {
        adopted: u64,
        samples: Samples,
    },
    /// It must be ended, for this cause.
    GiveUp(String),
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    Connect {
        peer: String,
    },
    Disconnect {
        peer: String,
        error: Option<String>,
    },
    /// As `Account::report` has it.
    Report {
        kind: String,
        message: String,
    },
}

/// What may have to wait for a worker. A worker has at most `MAX_WAITING` of these under way.
#[derive(Serialize, Deserialize)]
pub enum Others {
    /// As `ToWorker::Lend`.
    Borrow {
        address: u64,
    },
    /// As `ToWorker::LookUp`.
    LookUp {
        owner: String,
        name: String,
        device: String,
    },
    Tell {
        guest: String,
        surface: u64,
        change: Change,
    },
    /// It fails unless the token is this user's.
    Identify {
        token: Vec<u8>,
    },
    /// `Vec<(String, Samples)>`
    Samples,
    /// `Vec<(String, Option<Runs>)>`
    Runs,
    Kill {
        user: String,
        device: Option<String>,
        id: u32,
    },
    /// `String`
    ListUsers,
    /// `String`
    ChangeUsers {
        words: Vec<String>,
        reply_is_read: bool,
    },
}

pub const MAX_WAITING: usize = 16;

pub const NEEDS_TOKEN: &str = "this server needs a token: set GPUFS_TOKEN, or attach with DEVICE:TOKEN";
pub const OTHER_USER: &str = "a connection is one user's; make another";
