//! What holds for all the users of a server.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::lease::{Lease, Lessor};
use crate::meter::Capacity;
use crate::{Limit, Machine, Settings};

/// By default a server is one program's own, and trusts its users with all that the machine has.
#[derive(Default)]
pub struct Policy {
    pub(crate) sharing: Option<Sharing>,
    capacities: Vec<(Limit, Arc<Capacity>)>,
    /// Each GPU's memory, by the device's name.
    gpus: Mutex<HashMap<String, Arc<Capacity>>>,
    lessor: Option<Arc<dyn Lessor>>,
}

/// For a server whose users do not trust each other.
pub struct Sharing {
    /// The user who runs it.
    pub owner: String,
    /// For users who have none of their own.
    pub settings: Settings,
    /// The `gpufs` command, to compile in. With none, the server compiles by itself.
    pub compiler: Option<PathBuf>,
    pub report: Box<dyn Fn(Event) + Send + Sync>,
}

/// Something that whoever runs the server may want to know.
pub struct Event<'a> {
    pub kind: &'static str,
    pub user: &'a str,
    pub message: &'a str,
}

impl Policy {
    pub fn shared(sharing: Sharing, machine: Machine) -> Self {
        let Machine { memory_bytes, descriptors, mappings } = machine;
        let totals = [(Limit::Memory, memory_bytes), (Limit::Descriptors, descriptors), (Limit::Mappings, mappings)];
        let capacities = totals.map(|(limit, total)| (limit, for_users(total))).into();
        Self { sharing: Some(sharing), capacities, gpus: Mutex::default(), lessor: None }
    }

    /// For a process that has only one of the users.
    pub fn leasing_from(self, lessor: Arc<dyn Lessor>) -> Self {
        Self { lessor: Some(lessor), ..self }
    }

    pub(crate) fn lease(&self, gpu: Option<&str>) -> Option<Lease> {
        self.lessor.clone().map(|lessor| Lease::new(lessor, gpu))
    }

    pub(crate) fn is_owned_by(&self, user: &str) -> bool {
        self.sharing.as_ref().is_none_or(|sharing| sharing.owner == user)
    }

    pub(crate) fn capacity(&self, limit: Limit) -> Option<Arc<Capacity>> {
        self.capacities.iter().find(|(known, _)| *known == limit).map(|(_, capacity)| capacity.clone())
    }

    pub(crate) fn gpu_capacity(&self, device: &str, bytes: u64) -> Option<Arc<Capacity>> {
        self.sharing.as_ref().map(|_| self.gpus.lock().entry(device.into()).or_insert_with(|| for_users(bytes)).clone())
    }
}

/// The server keeps an eighth for itself, and for what is not counted.
fn for_users(total: u64) -> Arc<Capacity> {
    Capacity::new(total - total / 8)
}
