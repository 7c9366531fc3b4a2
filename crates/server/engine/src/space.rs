//! One user's objects and pools on one device.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use gpufs_device::{Capabilities, Device};
use gpufs_limits::{Account, Limit, Meter};
use parking_lot::Mutex;

use crate::activity::Activity;
use crate::buffer::{Backing, Own, Window};
use crate::bus::Bus;
use crate::clock::{Clock, RunStatus};
use crate::error::{Error, Result, check_count, check_limit};
use crate::ids::Ids;
use crate::kernel::Kernels;
use crate::limits::{MAX_NAME_BYTES, MAX_POOLS};
use crate::object::{Header, Object};
use crate::{Addresses, Buffer, Channel, Placement, Pool, Port, Queue, Shader, User};

/// What an object takes before it holds anything.
const OBJECT_BYTES: usize = 1024;

pub struct Space {
    port: Arc<Port>,
    pub(crate) kernels: Arc<Kernels>,
    total_bindings: Arc<AtomicU64>,
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    objects: Ids<Object>,
    pools: Ids<Arc<Pool>>,
    queues: usize,
    last_serial: u64,
    named: BTreeMap<String, Object>,
    /// The inverse of `named`, by id.
    names: HashMap<u32, String>,
}

#[derive(Default)]
pub struct Usage {
    pub buffers: usize,
    pub buffer_bytes: u64,
    pub shaders: usize,
    pub queues: usize,
    pub pools: usize,
    pub running: usize,
}

impl Tables {
    fn header(&mut self, kind: &'static str, account: &Account) -> Result<Header> {
        check_open(account)?;
        check_limit("objects", self.objects.len() as u64 + 1, account.meter(Limit::Objects))?;
        let (id, _charge) = (self.objects.next(), account.overhead(OBJECT_BYTES)?);
        self.last_serial += 1;
        Ok(Header { kind, id, serial: self.last_serial, activity: Activity::default(), _charge })
    }

    /// Whether the object's id is still its own.
    fn holds(&self, object: &Object) -> bool {
        self.objects.get(object.id()).is_some_and(|held| std::ptr::eq(held.header(), object.header()))
    }

    fn unname(&mut self, id: u32) {
        if let Some(name) = self.names.remove(&id) {
            self.named.remove(&name);
        }
    }
}

impl Space {
    pub(crate) fn open(account: Arc<Account>, device: &dyn Device, bus: Arc<Bus>) -> Result<Self> {
        let info = device.info();
        let port = Arc::new(Port {
            user: User::new(account.name()),
            device: info.clone(),
            context: device.open(&account)?,
            bus,
            memory: gpufs_device::meter(info, &account),
            clock: Clock::new(account.clone(), info.is_gpu()),
            addresses: Default::default(),
            account,
        });
        Ok(Self { port, kernels: Arc::default(), total_bindings: Arc::default(), tables: Mutex::default() })
    }

    pub fn user(&self) -> &User {
        &self.port.user
    }

    pub fn account(&self) -> &Arc<Account> {
        &self.port.account
    }

    /// The user's share of the device's own memory, if it has any.
    pub fn own_memory(&self) -> Option<&Meter> {
        self.device().own_memory_bytes().map(|_| &*self.port.memory)
    }

    /// The commands that the device has completed for this user, and the time that it has spent on theirs.
    pub fn totals(&self) -> (u64, Duration) {
        self.port.clock.totals()
    }

    pub fn runs(&self) -> Vec<RunStatus> {
        self.port.clock.runs()
    }

    pub fn is_empty(&self) -> bool {
        let tables = self.tables.lock();
        tables.objects.len() + tables.pools.len() == 0
    }

    pub fn device(&self) -> &Capabilities {
        &self.port.device
    }

    /// The bus, as this user and this device reach it.
    pub fn port(&self) -> &Arc<Port> {
        &self.port
    }

    /// A zeroed buffer of a fixed size or, with none, an empty one that grows.
    pub fn new_buffer(&self, size: Option<u64>, placement: Placement) -> Result<Object> {
        self.add_buffer(Backing::Own(Own::new(&self.port, size, placement)?))
    }

    /// A buffer that is `size` bytes of a resident one, and shares its marker.
    pub fn new_window(&self, size: u64, addresses: Addresses) -> Result<Object> {
        let window = Window::open(&self.port, size, addresses)?;
        self.add_buffer(Backing::Window(window)).inspect(|_| self.port.addresses.invalidate())
    }

    /// The size and addresses of a named, resident buffer of `owner`, or of this user. This device's comes first.
    pub fn lookup(&self, owner: Option<&User>, name: &str) -> Result<(u64, Addresses)> {
        let (bus, device) = (&self.port.bus, &self.device().name);
        let found = match owner.filter(|owner| *owner != self.user()).zip(bus.loans.get()) {
            Some((owner, loans)) => loans.broker.look_up(owner, name, device).map_err(Error::Broker)?,
            None => bus.look_up(owner.unwrap_or(self.user()), self.user(), name, device),
        };
        let missing = || Error::NoResident(owner.map_or_else(|| name.into(), |owner| format!("{owner}/{name}")));
        found.ok_or_else(missing)
    }

    pub fn new_shader(&self) -> Result<Object> {
        self.add("shader", |header| Object::Shader(Arc::new(Shader::new(header, self.port.clone()))))
    }

    /// A running queue with room for that many packets. If it `overlaps`, it heeds their barrier bits.
    pub fn new_queue(&self, packets: u32, overlaps: bool) -> Result<Object> {
        let start = |header| Queue::start(header, packets, overlaps, self.port.clone(), self.kernels.clone());
        self.add_queue("queue", |header| Ok(Object::Queue(Arc::new(start(header)?))))
    }

    /// A running channel, whose client may place buffers in that many bytes of the bus.
    pub fn new_channel(self: &Arc<Self>, address_bytes: u64) -> Result<Object> {
        self.add_queue("channel", |header| Ok(Object::Channel(Arc::new(Channel::start(header, address_bytes, self)?))))
    }

    fn add_queue(&self, kind: &'static str, start: impl FnOnce(Header) -> Result<Object>) -> Result<Object> {
        let mut tables = self.tables.lock();
        check_limit("queues", tables.queues as u64 + 1, self.account().meter(Limit::Queues))?;
        let object = start(tables.header(kind, self.account())?)?;
        tables.objects.insert(object.clone());
        tables.queues += 1;
        Ok(object)
    }

    /// The handle by which this space's packets name an entry point, as it is compiled now.
    pub fn kernel(&self, shader: &Arc<Shader>, entry: &str) -> Result<u64> {
        self.kernels.handle(shader, entry)
    }

    /// A pool whose sets have no bindings yet.
    pub fn new_pool(&self, sets: u32) -> Result<Arc<Pool>> {
        let mut tables = self.tables.lock();
        check_open(self.account())?;
        check_count("pools", tables.pools.len() as u64 + 1, MAX_POOLS as u64)?;
        let pool = Arc::new(Pool::new(tables.pools.next(), sets, self.total_bindings.clone(), self.account())?);
        tables.pools.insert(pool.clone());
        Ok(pool)
    }

    pub fn object(&self, id: u32) -> Result<Object> {
        self.tables.lock().objects.get(id).cloned().ok_or(Error::NoObject(id))
    }

    pub fn buffer(&self, id: u32) -> Result<Arc<Buffer>> {
        match self.object(id)? {
            Object::Buffer(buffer) => Ok(buffer),
            other => Err(Error::NotABuffer { kind: other.kind(), id }),
        }
    }

    pub fn pool(&self, id: u32) -> Result<Arc<Pool>> {
        self.tables.lock().pools.get(id).cloned().ok_or(Error::NoPool(id))
    }

    /// In the order of their ids.
    pub fn objects(&self) -> Vec<Object> {
        self.tables.lock().objects.iter().cloned().collect()
    }

    /// In the order of their ids.
    pub fn pools(&self) -> Vec<Arc<Pool>> {
        self.tables.lock().pools.iter().cloned().collect()
    }

    /// Frees the object, its id and its name, and cancels its runs. Does nothing to one that is already deleted.
    pub fn delete(&self, object: &Object) {
        let mut tables = self.tables.lock();
        if tables.holds(object) {
            tables.objects.remove(object.id());
            tables.unname(object.id());
            tables.queues -= usize::from(object.control().is_some());
            drop(tables);
            object.destroy();
            if let Object::Shader(shader) = object {
                self.kernels.forget(shader);
            }
            self.account().collect();
        }
    }

    /// Does nothing to a pool that is already deleted.
    pub fn delete_pool(&self, pool: &Arc<Pool>) {
        let mut tables = self.tables.lock();
        if tables.pools.get(pool.id()).is_some_and(|held| Arc::ptr_eq(held, pool)) {
            tables.pools.remove(pool.id());
            drop(tables);
            pool.destroy();
        }
    }

    /// Names an object, in place of any name that it had.
    pub fn set_name(&self, object: &Object, name: &str) -> Result<()> {
        check_name(name)?;
        let mut tables = self.tables.lock();
        if !tables.holds(object) {
            return Err(object.header().deleted());
        }
        if let Some(owner) = tables.named.get(name).filter(|owner| owner.id() != object.id()) {
            return Err(Error::NameTaken { name: name.into(), id: owner.id() });
        }
        tables.unname(object.id());
        tables.names.insert(object.id(), name.into());
        tables.named.insert(name.into(), object.clone());
        Ok(())
    }

    pub fn name_of(&self, object: &Object) -> Option<String> {
        let tables = self.tables.lock();
        tables.names.get(&object.id()).filter(|_| tables.holds(object)).cloned()
    }

    pub fn find(&self, name: &str) -> Option<Object> {
        self.tables.lock().named.get(name).cloned()
    }

    /// In the order of their names.
    pub fn named(&self) -> Vec<(String, Object)> {
        self.tables.lock().named.iter().map(|(name, object)| (name.clone(), object.clone())).collect()
    }

    pub fn usage(&self) -> Usage {
        self.account().collect();
        let mut usage = Usage { pools: self.tables.lock().pools.len(), ..Usage::default() };
        for object in self.objects() {
            match object {
                Object::Buffer(buffer) => {
                    usage.buffers += 1;
                    usage.buffer_bytes += buffer.footprint();
                }
                Object::Shader(shader) => {
                    usage.shaders += 1;
                    usage.running += shader.header.activity.count();
                }
                Object::Queue(_) | Object::Channel(_) => usage.queues += 1,
            }
        }
        usage
    }

    fn add_buffer(&self, backing: Backing) -> Result<Object> {
        self.add("buffer", |header| Object::Buffer(Arc::new(Buffer::new(header, self.port.clone(), backing))))
    }

    fn add(&self, kind: &'static str, make: impl FnOnce(Header) -> Object) -> Result<Object> {
        let mut tables = self.tables.lock();
        let object = make(tables.header(kind, self.account())?);
        tables.objects.insert(object.clone());
        Ok(object)
    }
}

fn check_open(account: &Account) -> Result<()> {
    if account.closed.is_cancelled() { Err(Error::UserDeleted) } else { Ok(()) }
}

/// A name must be safe as a file name, as one word of a command, and on a terminal.
fn check_name(name: &str) -> Result<()> {
    let plain = name.chars().all(|c| c != '/' && (c.is_ascii_graphic() || c.is_alphanumeric()));
    if plain && name.len() <= MAX_NAME_BYTES && !matches!(name, "" | "." | "..") { Ok(()) } else { Err(Error::BadName) }
}
