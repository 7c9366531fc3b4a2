//! The supervisor's answers to a worker. A worker may have been taken over, so it gets only what its user may have.

use std::collections::hash_map::Entry;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;

use gpufs_engine::{Addresses, Terms};
use gpufs_limits::{Amounts, Charge, Exceeded, Limit};
use gpufs_wire::{Capabilities, Error, Result, text};

use super::mapped::MappedMemory;
use super::registry::Registry;
use super::reports;
use super::workers::{Answerer, End, User, Worker, deadline};
use crate::link::{self, Event, MAX_WAITING, OTHER_USER, Others, Own, Request, ToSupervisor, ToWorker};

impl Answerer for Registry {
    fn answer_all(self: Arc<Self>, worker: Arc<Worker>) {
        let ((sender, waiting), registry, own) = (mpsc::sync_channel(MAX_WAITING), self.clone(), worker.clone());
        let answer = move || waiting.iter().for_each(|(tag, request)| registry.answer_for_others(&own, tag, request));
        let mut is_sound = thread::Builder::new().name("requests".into()).spawn(answer).is_ok();
        while is_sound {
            is_sound = match worker.link.receive() {
                Ok(Request { tag, message: ToSupervisor::Own(request), descriptors }) => {
                    self.answer_own(&worker, tag, request, &descriptors).is_some()
                }
                Ok(Request { tag, message: ToSupervisor::Others(request), .. }) => {
                    sender.try_send((tag, request)).is_ok()
                }
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => false,
                Err(_) => return worker.process.kill(),
            };
        }
        worker.fault.get_or_init(|| "was ended for breaking the server's protocol".into());
        worker.process.kill();
    }
}

fn not_owner(what: &str) -> Error {
    Error::new(libc::EPERM, format!("only the user who runs a server may {what}"))
}

/// What a worker that has just ended had is not there.
fn or_nothing<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if error.errno == link::CLOSED { Ok(T::default()) } else { Err(error) })
}

impl Registry {
    /// `None` if the request makes no sense.
    fn answer_own(&self, worker: &Arc<Worker>, tag: u16, request: Own, descriptors: &[OwnedFd]) -> Option<()> {
        let (account, mapped) = (&worker.user.account, self.workers.mapped.as_ref());
        match request {
            Own::Lease { gpu, amounts, only_lower } => {
                worker.link.reply(tag, Ok(self.lease(worker, gpu, amounts, only_lower)?));
            }
            Own::Shared { key, bytes, is_overhead } => {
                let bytes = bytes.min(self.workers.setup.machine.memory_bytes);
                let watch = |mapped: &Arc<MappedMemory>| {
                    let memory = descriptors.first().ok_or(nix::Error::EMFILE)?;
                    let watch = mapped.watch(memory.as_fd(), bytes, is_overhead, &worker.user.watches)?;
                    worker.holdings.lock().iter_mut().for_each(|held| _ = held.shared.insert(key, watch));
                    std::io::Result::Ok(())
                };
                let cannot = |cause| Error::new(libc::ENOSPC, format!("the server cannot keep count of it: {cause}"));
                worker.link.reply(tag, mapped.map_or(Ok(()), watch).map_err(cannot));
            }

            Own::Freed { key } => {
                if let Some((held, mapped)) = worker.holdings.lock().as_mut().zip(mapped)
                    && let Some(watch) = held.shared.remove(&key)
                {
                    mapped.charge(watch, account, held.leases.get_mut(&None));
                }
            }
            Own::Event(event) => self.log_event(account.name(), &event),
            Own::Idle { adopted, samples } => {
                reports::keep(worker, samples);
                self.workers.end(worker, &End::Idle, || worker.handed.load(SeqCst) == adopted);
            }
            Own::GiveUp(cause) => self.workers.end(worker, &End::Fault(format!("was ended, as {cause:.300}")), || true),
        }
        Some(())
    }

    fn lease(
        &self,
        worker: &Worker,
        gpu: Option<String>,
        amounts: Amounts,
        only_lower: bool,
    ) -> Option<std::result::Result<(), Exceeded>> {
        let (account, mut holdings) = (&worker.user.account, worker.holdings.lock());
        let Some(holdings) = &mut *holdings else {
            return Some(Err(Exceeded::server_is_short(Limit::Memory, amounts[0])));
        };
        let charges = match holdings.leases.entry(gpu.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let mut devices = self.workers.setup.survey.devices.iter().map(|text| Capabilities::parse(text));
                let meter = match &gpu {
                    Some(name) => account.gpu_memory(name, devices.find(|it| it.name == *name)?.own_memory_bytes()?),
                    None => account.meter(Limit::Memory).clone(),
                };
                new.insert([meter.charge(0).ok()?, meter.overhead()])
            }
        };
        charges.iter_mut().zip(amounts).for_each(|(charge, amount)| charge.lower_to(amount));
        if only_lower {
            return Some(Ok(()));
        }
        self.workers.mapped.iter().for_each(|mapped| mapped.collect());
        let outcome = charges.iter_mut().zip(amounts).try_for_each(|(charge, amount)| charge.set(amount));
        Some(outcome.map_err(|mut exceeded| {
            let leased = charges.iter().map(Charge::amount).sum();
            exceeded.mapped =
                if gpu.is_none() { account.meter(Limit::Memory).used().saturating_sub(leased) } else { 0 };
            exceeded
        }))
    }

    fn log_event(&self, user: &str, event: &Event) {
        let (log, user, clip) = (&self.log, ("user", user), text::sentence);
        match event {
            Event::Connect { peer } => log.note("connect", &[user, ("peer", &clip(peer))]),
            Event::Disconnect { peer, error: None } => log.note("disconnect", &[user, ("peer", &clip(peer))]),
            Event::Disconnect { peer, error: Some(error) } => {
                log.warn("disconnect", &[user, ("peer", &clip(peer)), ("error", &clip(error))]);
            }
            Event::Report { kind, message } => {
                let kind = ["limit", "timeout"].into_iter().find(|known| known == kind).unwrap_or("failure");
                log.warn(kind, &[user, ("message", &clip(message))]);
            }
        }
    }

    fn answer_for_others(&self, worker: &Worker, tag: u16, request: Others) {
        let (link, user, workers) = (&worker.link, &worker.user, &self.workers);
        let (is_owner, worker_of) = (user.account.is_owner(), |name: &str| workers.find(name)?.worker());
        let visible = || if is_owner { workers.users() } else { vec![user.clone()] };
        // A deleted user's name may be another's by now.
        if worker.holdings.lock().is_none() {
            return;
        }
        match request {
            Others::Borrow { address } => match self.borrow(user, address) {
                Ok((terms, descriptors)) => link.reply_with(tag, Ok(terms), &descriptors),
                Err(error) => link.reply::<()>(tag, Err(error)),
            },
            Others::LookUp { owner, name, device } => {
                let request = ToWorker::LookUp { guest: user.name().into(), name, device };
                let found = worker_of(&owner).map(|lender| {
                    let found: Option<(u64, Addresses)> = or_nothing(lender.ask(&request))?;
                    Ok(found.filter(|&(len, addresses)| is_in_slice(&lender, len, addresses)))
                });
                link.reply(tag, found.unwrap_or(Ok(None)));
            }
            Others::Tell { guest, surface, change } => {
                let guest = worker_of(&guest).filter(|_| worker.slice.contains(&surface));
                link.reply(
                    tag,
                    guest.map_or(Ok(()), |guest| guest.ask(&ToWorker::Apply(surface..surface + 1, change))),
                );
            }
            Others::Identify { token } => link.reply(tag, self.check_token(user, &token)),
            Others::Samples => {
                workers.mapped.iter().for_each(|mapped| mapped.collect());
                link.reply(tag, Ok(reports::samples(&visible())));
            }
            Others::Runs => link.reply(tag, Ok(reports::runs(&visible()))),
            Others::Kill { .. } if !is_owner => link.reply::<()>(tag, Err(not_owner("end another's runs"))),
            Others::Kill { user, device, id } => {
                let nobody = || Error::new(libc::ESRCH, format!("{} has no run under way", text::quoted(&user)));
                link.reply::<()>(
                    tag,
                    worker_of(&user).ok_or_else(nobody).and_then(|it| it.ask(&ToWorker::Kill { device, id })),
                );
            }
            Others::ListUsers | Others::ChangeUsers { .. } if !is_owner => {
                link.reply::<()>(tag, Err(not_owner("see its users")))
            }
            Others::ListUsers => link.reply(tag, Ok(self.listing())),
            Others::ChangeUsers { words, reply_is_read } => {
                link.reply(tag, self.execute(&Vec::from_iter(words.iter().map(String::as_str)), reply_is_read));
            }
        }
    }

    fn borrow(&self, guest: &User, address: u64) -> Result<(Option<Terms>, Vec<OwnedFd>)> {
        let Some(lender) = self.workers.at(address) else { return Ok((None, Vec::new())) };
        lender.has_lent.store(true, SeqCst);
        let call = lender.link.start(&ToWorker::Lend { guest: guest.name().into(), address }, &[]);
        let (terms, descriptors): (Option<Terms>, _) = or_nothing(call.and_then(|call| call.wait(deadline())))?;
        let mut terms = terms.filter(|terms| is_in_slice(&lender, terms.len, terms.addresses));
        terms.iter_mut().for_each(|terms| terms.owner = lender.user.name().into());
        Ok((terms, descriptors))
    }

    fn check_token(&self, user: &Arc<User>, token: &[u8]) -> Result<()> {
        let reason = match self.holder_of(token) {
            Some(holder) if Arc::ptr_eq(&holder, user) => return Ok(()),
            Some(_) => OTHER_USER,
            None => crate::ninep::UNKNOWN_TOKEN,
        };
        self.log.warn("refused", &[("user", user.name()), ("message", reason)]);
        thread::sleep(crate::ninep::PENALTY);
        Err(Error::new(libc::EACCES, reason))
    }
}

fn is_in_slice(worker: &Worker, len: u64, Addresses { surface, marker }: Addresses) -> bool {
    [surface, surface.saturating_add(len), marker].iter().all(|address| worker.slice.contains(address))
}
