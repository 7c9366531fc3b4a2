//! Buffers, shaders, pools, runs and queues, for each user and device.
//!
//! [`Engine::space`] gives a user's [`Space`] on a device. All else is reached from it, so every call is some user's.
//!
//! Callers hold objects, not ids. Deleting an object frees its id and its memory at once, and leaves a husk that
//! answers [`Error::Deleted`]; a pool or shader that still points at a husk counts as unbound.
//!
//! No lock is held while a module is parsed, compiled or run. Locks nest in one order: space, kernels, shader, pool,
//! buffer, and then the bus or a surface on it.

mod activity;
mod buffer;
mod bus;
mod clock;
mod contents;
mod error;
mod footprint;
mod ids;
mod job;
mod kernel;
pub mod limits;
mod log;
mod object;
mod pool;
mod port;
mod queue;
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

pub use buffer::{Buffer, BufferStatus, BusStatus, Placement, Span, WindowStatus};
pub use bus::Addresses;
use bus::Bus;
pub use contents::Contents;
pub use error::{Error, Result, Slot};
pub use gpufs_aql::{MAX_PACKETS, PACKET_BYTES};
use gpufs_device::Device;
pub use gpufs_device::{Cancel, Error as DeviceError, Info as DeviceInfo, Watch};
use gpufs_quota::{Account, House};
pub use gpufs_shm::Condition;
pub use job::{Grid, Job};
pub use kernel::KernargLayout;
pub use object::Object;
use parking_lot::Mutex;
pub use pool::{Pool, SetStatus};
pub use port::{Port, Route};
pub use queue::{DEFAULT_QUEUE_PACKETS, Queue, QueueStatus};
pub use shader::{Shader, ShaderStatus, Timings};
pub use source::{Constant, Reflection};
pub use space::{Space, Usage};
pub use storage::{Shared, Sharing};

/// The watch over runs looks this often at least, in case a limit has been lowered, and at most.
const PATROLS: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(2)];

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
    house: Arc<House>,
    users: Mutex<BTreeMap<User, Tenancy>>,
    departed: Arc<Departed>,
}

/// Deleted users' accounts, which others' windows may keep alive.
type Departed = Mutex<Vec<Weak<Account>>>;

struct Tenancy {
    account: Arc<Account>,
    /// By index into `devices`.
    spaces: BTreeMap<usize, Arc<Space>>,
}

impl Engine {
    /// For one program's own use. The first device is the default.
    pub fn new(devices: Vec<Arc<dyn Device>>) -> Self {
        Self { devices, bus: Arc::default(), house: Arc::default(), users: Mutex::default(), departed: Arc::default() }
    }

    /// For users who are held to limits.
    pub fn shared(devices: Vec<Arc<dyn Device>>, house: House) -> Result<Self> {
        let engine = Self { house: Arc::new(house), ..Self::new(devices) };
        let (bus, departed) = (Arc::downgrade(&engine.bus), engine.departed.clone());
        let started = thread::Builder::new().name("gpufs-patrol".into()).spawn(move || patrol(&bus, &departed));
        started.map(|_| engine).map_err(|cause| Error::System { what: "start a thread", cause })
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().map(|device| device.info())
    }

    /// The first call opens it.
    pub fn account(&self, user: &User) -> Arc<Account> {
        let open = || Tenancy { account: Account::new(&user.0, self.house.clone()), spaces: BTreeMap::new() };
        self.users.lock().entry(user.clone()).or_insert_with(open).account.clone()
    }

    /// Every user, in the order of their names, with the spaces that they have opened.
    pub fn users(&self) -> Vec<(Arc<Account>, Vec<Arc<Space>>)> {
        let users = self.users.lock();
        users.values().map(|user| (user.account.clone(), user.spaces.values().cloned().collect())).collect()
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
        let Some(Tenancy { account, spaces }) = users.remove(user) else { return false };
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
fn patrol(bus: &Weak<Bus>, departed: &Departed) {
    let [seldom, often] = PATROLS;
    while let Some(spaces) = bus.upgrade().map(|bus| bus.spaces(|_| true)) {
        departed.lock().retain(|account| account.upgrade().inspect(|account| account.collect()).is_some());
        let look = |space: Arc<Space>| {
            space.account().collect();
            space.port().clock.patrol()
        };
        thread::sleep(spaces.into_iter().map(look).fold(seldom, Duration::min).max(often));
    }
}
