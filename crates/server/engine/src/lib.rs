//! Buffers, shaders, pools, runs and queues, for each user and device.
//!
//! [`Engine::space`] gives a user's [`Space`] on a device. All else is reached from it, so every call is some user's.
//!
//! Callers hold objects, not ids. Deleting an object frees its id and its memory at once, and what is left
//! answers [`Error::Deleted`]; a slot that still points at it counts as unbound.
//!
//! No lock is held while a module is parsed, compiled or run. Locks nest in one order: space, kernels, shader, pool,
//! buffer, and then the bus or a surface on it.

mod activity;
mod addresses;
mod argument;
mod buffer;
mod bus;
mod call;
mod clock;
mod contents;
mod error;
mod footprint;
mod ids;
mod kernel;
pub mod limits;
mod loans;
mod log;
mod marker;
mod object;
mod pool;
mod port;
mod queue;
mod run;
mod shader;
mod source;
mod space;
mod staging;
mod storage;
mod surface;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fmt, thread};

pub use buffer::{Buffer, BufferStatus, BusStatus, Placement, Shape, Span, WindowStatus};
pub use bus::Addresses;
use bus::Bus;
pub use call::{Call, CallSize, Operand};
pub use clock::{RunStatus, serve_client};
pub use contents::{Contents, read_at};
pub use error::{Error, Result, Slot};
use gpufs_device::Device;
pub use gpufs_device::{Cancel, Capabilities, Error as DeviceError, Purpose, Watch};
use gpufs_limits::{Account, Policy};
pub use gpufs_shm::Condition;
pub use gpufs_shm::aql::{MAX_PACKETS, PACKET_BYTES};
pub use gpufs_wire::{Shared, Sharing};
pub use kernel::KernargLayout;
pub use loans::{Broker, Change, Ending, Loan, Terms};
pub use object::Object;
use parking_lot::Mutex;
pub use pool::{Pool, SetStatus};
pub use port::{Port, Route};
pub use queue::{Channel, ChannelStatus, DEFAULT_QUEUE_PACKETS, Queue, QueueStatus, StopReason};
pub use shader::{Grid, Shader, ShaderStatus, Timings};
pub use source::{Constant, Reflection};
pub use space::{Space, Usage};

/// The watch over runs looks this often at least, in case a limit has been lowered, and at most.
const WATCHDOG_PERIODS: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(2)];

/// Whoever makes a call. Users share nothing but what they put on the bus for each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct User(Arc<str>);

impl User {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Engine {
    devices: Vec<Arc<dyn Device>>,
    bus: Arc<Bus>,
    policy: Arc<Policy>,
    users: Mutex<BTreeMap<User, UserSpaces>>,
    departed: Arc<Departed>,
}

/// Deleted users' accounts, which others' windows may keep alive.
type Departed = Mutex<Vec<Weak<Account>>>;

struct UserSpaces {
    account: Arc<Account>,
    /// By index into `devices`.
    spaces: BTreeMap<usize, Arc<Space>>,
}

impl Engine {
    /// For one program's own use, so its `host` buffers and markers start as plain pages. The first device is the default.
    pub fn new(devices: Vec<Arc<dyn Device>>) -> Self {
        let (policy, users, departed) = Default::default();
        Self { devices, bus: Arc::new(Bus::with_plain_pages()), policy, users, departed }
    }

    /// For users who are held to limits.
    pub fn shared(devices: Vec<Arc<dyn Device>>, policy: Policy) -> Result<Self> {
        let engine = Self { policy: Arc::new(policy), bus: Arc::default(), ..Self::new(devices) };
        let (bus, departed) = (Arc::downgrade(&engine.bus), engine.departed.clone());
        let started = thread::Builder::new().name("gpufs-watchdog".into()).spawn(move || watchdog(&bus, &departed));
        started.map(|_| engine).map_err(|cause| Error::System { what: "start a thread", cause })
    }

    /// Joins other users' engines. This one's addresses lie in `slice`. It comes before any buffer is resident.
    pub fn join(self: &Arc<Self>, broker: Arc<dyn Broker>, slice: std::ops::Range<u64>) {
        kernel::start_handles_at(slice.start);
        self.bus.loans.get_or_init(|| loans::Loans::new(broker, slice, Arc::downgrade(self)));
    }

    /// Ends the runs of a user's shader or queue, which may be on any device unless one is named.
    pub fn kill(&self, user: &User, device: Option<&str>, id: u32) -> Result<()> {
        let mut spaces =
            self.bus.spaces(|space| space.user() == user && device.is_none_or(|name| space.device().is_called(name)));
        spaces.retain(|space| space.runs().iter().any(|run| run.id == id));
        let [space] = &spaces[..] else {
            let devices = Vec::from_iter(spaces.iter().map(|space| space.device().name.clone()));
            return Err(if devices.is_empty() { Error::NoRun(id) } else { Error::RunsOnSeveral { id, devices } });
        };
        let object = space.object(id)?;
        space.port().clock.force("the run was killed".into());
        object.stop();
        object.settle();
        Ok(())
    }

    pub fn devices(&self) -> impl Iterator<Item = &Capabilities> {
        self.devices.iter().map(|device| device.info())
    }

    /// The first call opens it.
    pub fn account(&self, user: &User) -> Arc<Account> {
        let open = || UserSpaces { account: Account::new(&user.0, self.policy.clone()), spaces: BTreeMap::new() };
        self.users.lock().entry(user.clone()).or_insert_with(open).account.clone()
    }

    /// Those that the user has opened.
    pub fn spaces(&self, user: &User) -> Vec<Arc<Space>> {
        self.bus.spaces(|space| space.user() == user)
    }

    /// The user's objects on the named device, or on the default one. The first call opens the device for them.
    pub fn space(&self, account: &Arc<Account>, device: Option<&str>) -> Result<Arc<Space>> {
        let index =
            self.devices().position(|info| device.is_none_or(|name| info.is_called(name))).ok_or_else(|| {
                let known = self.devices().map(|info| info.name.clone()).collect();
                Error::NoDevice { name: device.unwrap_or_default().into(), known }
            })?;
        let mut users = self.users.lock();
        let user = users.get_mut(&User::new(account.name())).filter(|user| Arc::ptr_eq(&user.account, account));
        let spaces = &mut user.ok_or(Error::UserDeleted)?.spaces;
        if let Some(space) = spaces.get(&index) {
            return Ok(space.clone());
        }
        // This is quick: a GPU is opened at its first use.
        let space = Arc::new(Space::open(account.clone(), &*self.devices[index], self.bus.clone())?);
        self.bus.join(&space);
        Ok(spaces.entry(index).or_insert(space).clone())
    }

    /// Frees all that the user has, and takes back what others gave them. False if there is no such user.
    pub fn delete_user(&self, user: &User) -> bool {
        let mut users = self.users.lock();
        let Some(UserSpaces { account, spaces }) = users.remove(user) else { return false };
        // Under the lock, so that it cannot hit the name's next owner.
        self.bus.forget(user);
        drop(users);
        account.closed.cancel();
        self.departed.lock().push(Arc::downgrade(&account));
        for space in spaces.values() {
            let objects = space.objects();
            objects.iter().for_each(|object| space.delete(object));
            space.pools().iter().for_each(|pool| space.delete_pool(pool));
        }
        true
    }
}

/// Ends the runs that pass their users' limits and frees the charges of ended ones, for as long as the engine lives.
fn watchdog(bus: &Weak<Bus>, departed: &Departed) {
    let [seldom, often] = WATCHDOG_PERIODS;
    while let Some(spaces) = bus.upgrade().inspect(|bus| bus.return_idle_loans()).map(|bus| bus.spaces(|_| true)) {
        departed.lock().retain(|account| account.upgrade().inspect(|account| account.collect()).is_some());
        let look = |space: Arc<Space>| {
            space.account().collect();
            let Port { clock, context, bus, device, .. } = &**space.port();
            let overrun = || context.overrun().map(|limit| format!("a compile passed the limit max_{}", limit.name()));
            if let Some((cause, loans)) = clock.verdict(context.is_stuck()).or_else(overrun).zip(bus.loans.get()) {
                loans.broker.give_up(&format!("{cause}, and the device {} could not stop it", device.name));
            }
            clock.watchdog()
        };
        thread::sleep(spaces.into_iter().map(look).fold(seldom, Duration::min).max(often));
    }
}
