//! The limits on a guest's compiles. The driver compiles in this process, and cannot be interrupted.

use std::time::{Duration, Instant};

use gpufs_device::{Account, BuildRequest, Limit, Result, address_space, child};
use parking_lot::Mutex;

/// When each that is under way began, and what the process then had that is on no meter.
#[derive(Default)]
pub struct Compiles(Mutex<Vec<(Instant, u64)>>);

fn uncounted_bytes(account: &Account) -> u64 {
    address_space::data_bytes().saturating_sub(account.meter(Limit::Memory).used())
}

impl Compiles {
    pub fn run<T>(
        &self,
        account: &Account,
        device: &str,
        request: &BuildRequest,
        compile: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if account.is_owner() {
            return compile();
        }
        // A child has to start the driver, which takes longer than most compiles. It is for limits that are meant to be met.
        if [Limit::CompileTime, Limit::CompileMemory].into_iter().any(|limit| account.meter(limit).is_lowered()) {
            child::trial_compile(account, device, request)?;
        }
        let start = (Instant::now(), uncounted_bytes(account));
        self.0.lock().push(start);
        let outcome = compile();
        let mut all = self.0.lock();
        if let Some(index) = all.iter().position(|known| *known == start) {
            all.remove(index);
        }
        outcome
    }

    /// Those whose limits are lowered have had their trial.
    pub fn overrun(&self, account: &Account) -> Option<Limit> {
        let (all, allowed) = (self.0.lock(), |limit| account.meter(limit).at_least_usual());
        let (start, bytes) = *all.first()?;
        if start.elapsed() > Duration::from_millis(allowed(Limit::CompileTime)) {
            return Some(Limit::CompileTime);
        }
        let most =
            (allowed(Limit::CompileMemory) + address_space::compiler_stack_bytes()).saturating_mul(all.len() as u64);
        (uncounted_bytes(account).saturating_sub(bytes) > most).then_some(Limit::CompileMemory)
    }
}
