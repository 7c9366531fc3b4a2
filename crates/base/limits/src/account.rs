//! One user's limits, over all devices and connections.

use std::any::Any;
use std::sync::{Arc, Weak};

use gpufs_shm::Cancel;
use parking_lot::Mutex;

use crate::address_space::{OWN_COMPILES, compiles_at_once};
use crate::{Charge, Event, Exceeded, Limit, Meter, Policy, Semaphore, Settings, Sharing};

/// Of each kind of work that takes much memory for a short while.
const AT_ONCE: usize = 4;

/// So that a user whose memory is full can still look, read and delete.
const FREE_MESSAGE_BYTES: u64 = 16 << 20;

type Holder = Weak<dyn Any + Send + Sync>;

pub struct Account {
    name: String,
    policy: Arc<Policy>,
    /// In the order of `Limit::ALL`.
    meters: Vec<Arc<Meter>>,
    /// For the messages that cost nothing.
    messages: Arc<Meter>,
    /// By the device's name.
    gpus: Mutex<Vec<(String, Arc<Meter>)>>,
    settings: Mutex<Settings>,
    /// For what the user has deleted, and a run still holds.
    lingering: Mutex<Vec<(Holder, Vec<Charge>)>>,
    /// For compiling.
    pub compiling: Arc<Semaphore>,
    /// For parsing a module, and for making a long text or listing.
    pub rendering: Semaphore,
    /// Cancelled when the user is deleted.
    pub closed: Cancel,
}

impl Account {
    pub fn new(name: &str, policy: Arc<Policy>) -> Arc<Self> {
        let permits = if policy.sharing.is_some() { AT_ONCE } else { usize::MAX };
        let compiling = match policy.sharing {
            Some(_) => Arc::new(Semaphore::new(compiles_at_once().min(AT_ONCE))),
            None => OWN_COMPILES.clone(),
        };
        let is_owner = policy.is_owned_by(name);
        let meter = |&limit| {
            Meter::new(limit, policy.capacity(limit), policy.lease(None).filter(|_| limit == Limit::Memory), is_owner)
        };
        let messages = Meter::new(Limit::Memory, None, None, is_owner);
        messages.set_limit(Some(FREE_MESSAGE_BYTES), true);
        let account = Self {
            name: name.into(),
            meters: Limit::ALL.iter().map(meter).collect(),
            messages,
            policy,
            gpus: Mutex::default(),
            settings: Mutex::default(),
            lingering: Mutex::default(),
            compiling,
            rendering: Semaphore::new(permits),
            closed: Cancel::new(),
        };
        account.change(&Settings::default());
        Arc::new(account)
    }

    /// For a program that has a device to itself.
    pub fn private() -> Arc<Self> {
        Self::new("", Arc::default())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn sharing(&self) -> Option<&Sharing> {
        self.policy.sharing.as_ref()
    }

    /// Whether the server runs as this user, who then has nothing to gain from harming it.
    pub fn is_owner(&self) -> bool {
        self.policy.is_owned_by(&self.name)
    }

    pub fn meter(&self, limit: Limit) -> &Arc<Meter> {
        &self.meters[limit as usize]
    }

    pub fn charge(&self, limit: Limit, amount: u64) -> Result<Charge, Exceeded> {
        self.meter(limit).charge(amount)
    }

    /// Memory that the server needs on the user's behalf. The first few megabytes do not count.
    pub fn overhead(&self, bytes: usize) -> Result<Charge, Exceeded> {
        self.no_overhead().with(bytes as u64)
    }

    /// The same, of nothing yet.
    pub fn no_overhead(&self) -> Charge {
        self.meter(Limit::Memory).overhead()
    }

    /// Room for a message to or from a client.
    pub fn message(&self, bytes: usize) -> Result<Charge, Exceeded> {
        self.messages.charge(bytes as u64).or_else(|_| self.overhead(bytes))
    }

    /// The meter for a GPU with that much memory of its own.
    pub fn gpu_memory(&self, device: &str, bytes: u64) -> Arc<Meter> {
        let settings = self.settings.lock();
        let mut gpus = self.gpus.lock();
        if let Some((_, meter)) = gpus.iter().find(|(known, _)| known == device) {
            return meter.clone();
        }
        let meter = Meter::new(
            Limit::GpuMemory,
            self.policy.gpu_capacity(device, bytes),
            self.policy.lease(Some(device)),
            self.is_owner(),
        );
        self.apply(&settings, &meter);
        gpus.push((device.into(), meter.clone()));
        meter
    }

    /// The limits that were chosen for this user alone.
    pub fn settings(&self) -> Settings {
        self.settings.lock().clone()
    }

    /// What is already past a new limit stays.
    pub fn change(&self, changes: &Settings) {
        let mut settings = self.settings.lock();
        settings.merge(changes);
        let gpus = self.gpus.lock();
        self.meters.iter().chain(gpus.iter().map(|(_, meter)| meter)).for_each(|meter| self.apply(&settings, meter));
    }

    fn apply(&self, own: &Settings, meter: &Meter) {
        let chosen = own.get(meter.kind).or_else(|| self.sharing()?.settings.get(meter.kind));
        meter.set_limit(chosen, self.sharing().is_some());
    }

    /// Keeps the charges until `collect` finds that `what` has gone.
    pub fn linger(&self, what: Holder, charges: Vec<Charge>) {
        self.lingering.lock().push((what, charges));
    }

    pub fn collect(&self) {
        self.lingering.lock().retain(|(what, _)| what.strong_count() > 0);
    }

    /// `message` must hold no secret.
    pub fn report(&self, kind: &'static str, message: &str) {
        if let Some(sharing) = self.sharing() {
            (sharing.report)(Event { kind, user: &self.name, message });
        }
    }
}
