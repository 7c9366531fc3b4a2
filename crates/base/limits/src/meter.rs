//! One user's use of one thing, against their limit and what the server has.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::lease::{Amounts, Lease};
use crate::{Limit, UNLIMITED};

/// A user may hold this many times what they leave free. So however many are greedy, the next still gets some.
const MAX_HELD_PER_FREE: u64 = 4;

/// What the server has of something, for all users together.
#[derive(Debug)]
pub(crate) struct Capacity {
    total: u64,
    used: AtomicU64,
}

impl Capacity {
    pub fn new(total: u64) -> Arc<Self> {
        Arc::new(Self { total, used: AtomicU64::new(0) })
    }

    /// One user's default limit.
    pub fn share(&self) -> u64 {
        self.total / 4 * 3
    }

    /// `held` is what the user would then have. One who was given more than the usual share may take the last of it.
    fn take(&self, amount: u64, held: u64, limit: u64) -> bool {
        let allowed = |used: u64| {
            let used = used.checked_add(amount)?;
            let fits = |free: u64| limit > self.share() || held <= free.saturating_mul(MAX_HELD_PER_FREE);
            (limit == UNLIMITED || self.total.checked_sub(used).is_some_and(fits)).then_some(used)
        };
        self.used.fetch_update(Relaxed, Relaxed, allowed).is_ok()
    }

    /// For overheads that do not count. They may have half of the server's own part, and its owner's more still.
    fn take_reserve(&self, amount: u64, is_owners: bool) -> bool {
        let fits = |used: &u64| is_owners || *used <= self.total + self.total / 14;
        self.used.fetch_update(Relaxed, Relaxed, |used| used.checked_add(amount).filter(fits)).is_ok()
    }
}

#[derive(Debug)]
pub struct Meter {
    pub kind: Limit,
    limit: AtomicU64,
    used: AtomicU64,
    /// The part of `used` that is overheads.
    overheads: AtomicU64,
    refusals: AtomicU64,
    capacity: Option<Arc<Capacity>>,
    is_owners: bool,
    lease: Option<Lease>,
}

/// An amount on a meter, until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Charge {
    meter: Arc<Meter>,
    amount: u64,
    is_overhead: bool,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Exceeded {
    pub kind: Limit,
    limit: u64,
    used: u64,
    wanted: u64,
    is_the_servers: bool,
    /// What of `used` was deleted, and is still mapped by a client.
    pub mapped: u64,
}

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, Self { limit, used, wanted, .. }) = (self.kind.name(), self);
        match self.is_the_servers {
            true => write!(f, "the server is short of {name}: this user has {used}, and cannot have {wanted} more"),
            false if *used == 0 => write!(f, "this needs {wanted}, and the limit max_{name} is {limit}"),
            false => write!(f, "this user has {used} and needs {wanted} more, and the limit max_{name} is {limit}"),
        }?;
        match self.mapped {
            0 => Ok(()),
            mapped => write!(f, "; {mapped} bytes of deleted buffers are still mapped"),
        }
    }
}

impl Exceeded {
    /// For a lease that nobody answers for.
    pub fn server_is_short(kind: Limit, wanted: u64) -> Self {
        Self { kind, limit: 0, used: 0, wanted, is_the_servers: true, mapped: 0 }
    }
}

impl std::error::Error for Exceeded {}

impl From<Exceeded> for gpufs_wire::Error {
    fn from(exceeded: Exceeded) -> Self {
        Self::new(exceeded.kind.errno(), gpufs_wire::text::sentence(&exceeded.to_string()))
    }
}

impl Meter {
    pub(crate) fn new(
        kind: Limit,
        capacity: Option<Arc<Capacity>>,
        lease: Option<Lease>,
        is_owners: bool,
    ) -> Arc<Self> {
        let [limit, used, overheads, refusals] = [UNLIMITED, 0, 0, 0].map(AtomicU64::new);
        Arc::new(Self { kind, limit, used, overheads, refusals, capacity, is_owners, lease })
    }

    pub(crate) fn set_limit(&self, chosen: Option<u64>, is_shared: bool) {
        let usual = || self.capacity.as_ref().map_or_else(|| self.kind.usual(is_shared), |capacity| capacity.share());
        self.limit.store(chosen.unwrap_or_else(usual), Relaxed);
    }

    pub fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    /// Whether its limit is below a server's default.
    pub fn is_lowered(&self) -> bool {
        self.limit() < self.at_least_usual()
    }

    pub fn at_least_usual(&self) -> u64 {
        self.limit().max(self.kind.usual(true))
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The most that one more charge could be.
    pub fn room(&self) -> u64 {
        (self.limit() + self.kind.grace()).saturating_sub(self.used())
    }

    pub fn refusals(&self) -> u64 {
        self.refusals.load(Relaxed)
    }

    /// For a limit that its caller keeps. Counts a refusal, and gives the limit.
    pub fn refuse(&self) -> u64 {
        self.refusals.fetch_add(1, Relaxed);
        self.limit()
    }

    pub fn charge(self: &Arc<Self>, amount: u64) -> Result<Charge, Exceeded> {
        Charge { meter: self.clone(), amount: 0, is_overhead: false }.with(amount)
    }

    /// A charge of nothing yet, for what the server needs on the user's behalf. See `Limit::grace`.
    pub fn overhead(self: &Arc<Self>) -> Charge {
        Charge { meter: self.clone(), amount: 0, is_overhead: true }
    }

    fn take(&self, amount: u64, is_overhead: bool) -> Result<(), Exceeded> {
        let overhead = if is_overhead { amount } else { 0 };
        let (limit, grace) =
            (self.limit(), self.overheads.load(Relaxed).saturating_add(overhead).min(self.kind.grace()));
        let exceeded = |used, is_the_servers| Exceeded {
            kind: self.kind,
            limit: self.refuse(),
            used: u64::saturating_sub(used, self.overheads.load(Relaxed).min(grace)),
            wanted: amount,
            is_the_servers,
            mapped: 0,
        };
        let within = |used: u64| used.checked_add(amount).filter(|&sum| sum <= limit + grace);
        let used = self.used.fetch_update(Relaxed, Relaxed, within).map_err(|used| exceeded(used, false))?;
        let is_forgiven = is_overhead && self.overheads.load(Relaxed) + amount <= self.kind.grace();
        let gives = |capacity: &Capacity| match is_forgiven {
            true => capacity.take_reserve(amount, self.is_owners),
            false => capacity.take(amount, (used + amount).saturating_sub(grace), limit),
        };
        if !self.capacity.as_deref().is_none_or(gives) {
            self.used.fetch_sub(amount, Relaxed);
            return Err(exceeded(used, true));
        }
        self.overheads.fetch_add(overhead, Relaxed);
        let covered = self.lease.as_ref().map_or(Ok(()), |lease| lease.cover(|| self.amounts()));
        covered.inspect_err(|_| {
            self.refuse();
            self.give_back(amount, is_overhead)
        })
    }

    fn amounts(&self) -> Amounts {
        let overheads = self.overheads.load(Relaxed);
        [self.used().saturating_sub(overheads), overheads]
    }

    /// For when its lessor has had to count memory that this meter no longer does.
    pub fn expire_lease(&self) {
        self.lease.iter().for_each(Lease::expire);
    }

    fn give_back(&self, amount: u64, is_overhead: bool) {
        self.overheads.fetch_sub(if is_overhead { amount } else { 0 }, Relaxed);
        self.used.fetch_sub(amount, Relaxed);
        self.capacity.iter().for_each(|capacity| _ = capacity.used.fetch_sub(amount, Relaxed));
        self.lease.iter().for_each(|lease| lease.trim(|| self.amounts()));
    }
}

impl Charge {
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// Less always succeeds. A refusal changes nothing.
    pub fn set(&mut self, amount: u64) -> Result<(), Exceeded> {
        if amount > self.amount {
            self.meter.take(amount - self.amount, self.is_overhead)?;
        } else if amount < self.amount {
            self.meter.give_back(self.amount - amount, self.is_overhead);
        }
        self.amount = amount;
        Ok(())
    }

    pub fn with(mut self, amount: u64) -> Result<Self, Exceeded> {
        self.set(amount).map(|()| self)
    }

    /// Adds what is in use already, whatever the limit.
    pub fn force(&mut self, more: u64) {
        let meter = &self.meter;
        meter.used.fetch_add(more, Relaxed);
        meter.overheads.fetch_add(if self.is_overhead { more } else { 0 }, Relaxed);
        meter.capacity.iter().for_each(|capacity| _ = capacity.used.fetch_add(more, Relaxed));
        self.amount += more;
    }

    /// As `set`, for what is known to be no more than before.
    pub fn lower_to(&mut self, amount: u64) {
        _ = self.set(amount.min(self.amount));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.lower_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meter(capacity: &Arc<Capacity>, limit: Option<u64>) -> Arc<Meter> {
        let meter = Meter::new(Limit::Memory, Some(capacity.clone()), None, false);
        meter.set_limit(limit, true);
        meter
    }

    #[test]
    fn a_refusal_names_the_limit_and_changes_nothing() {
        let meter = meter(&Capacity::new(1 << 30), Some(10));
        let mut charge = meter.charge(7).unwrap();
        let refusal = charge.set(11).unwrap_err().to_string();
        assert_eq!(refusal, "this user has 7 and needs 4 more, and the limit max_memory_bytes is 10");
        let _overhead = meter.overhead().with(1000).unwrap();
        assert!(meter.charge(u64::MAX).is_err() && meter.overhead().with(17 << 20).is_err());
        assert_eq!((meter.used(), meter.refusals()), (1007, 3));
        drop(charge);
        assert_eq!(meter.charge(10).unwrap().amount(), 10);
    }

    #[test]
    fn the_greedy_always_leave_some_for_the_next() {
        let capacity = Capacity::new(1000);
        let take_all = |limit| {
            let mut charge = meter(&capacity, limit).charge(0).unwrap();
            while charge.amount() < 5000 && charge.set(charge.amount() + 1).is_ok() {}
            charge
        };
        let held = [None, None, None, Some(2000), Some(UNLIMITED)].map(take_all);
        assert_eq!(held.each_ref().map(Charge::amount), [750, 200, 40, 10, 5000]);
        drop(held);
        assert_eq!(capacity.used.load(Relaxed), 0);
    }

    #[test]
    fn with_nothing_left_a_user_can_still_connect_and_the_owner_always() {
        let capacity = Capacity::new(1400);
        let _all = meter(&capacity, Some(1400)).charge(1400).unwrap();
        let _some = meter(&capacity, None).overhead().with(100).unwrap();
        assert!(meter(&capacity, None).overhead().with(1).is_err());
        assert!(Meter::new(Limit::Memory, Some(capacity), None, true).overhead().with(1).is_ok());
    }
}
