//! Sending a batch on a channel, with the mapped memory that it can read, and asking for what it writes.

use std::ops::Range;
use std::sync::Arc;

use gpufs_shm::aql::Operation;
use gpufs_wire::channel::Request;

use super::mirror::{Mirror, Mirrors};
use super::progress::{LogReader, MAX_SUBMITS_AHEAD, Store};
use super::{Channel, Outgoing};
use crate::batch::Command;
use crate::client::stats::SUBMITS;
use crate::{Batch, Result};

/// What a kernel's dispatches can touch.
pub struct Footprint {
    /// For each binding in its kernargs, whether it may be written.
    pub writable: Vec<bool>,
    pub follows_addresses: bool,
}

/// When a batch's markers change.
pub enum Signalling {
    /// As soon as the program cannot tell that from its completion, which is at once if no mapped memory is to change.
    Early,
    AtCompletion,
    /// The same, after this has had the lines that its dispatches have logged on `check`.
    AfterLog(LogReader),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Every byte is written.
    Overwrites,
    /// Any byte may be read or written.
    Updates,
    Reads,
}

/// Of mapped memory.
struct Access {
    kind: Kind,
    mirror: Arc<Mirror>,
    bytes: Range<usize>,
}

struct Accesses<'a> {
    mirrors: &'a Mirrors,
    all: Vec<Access>,
    follows_addresses: bool,
}

impl Accesses<'_> {
    fn add(&mut self, kind: Kind, address: u64, len: u64) {
        self.all.extend(self.mirrors.find(address, len).map(|(mirror, bytes)| Access { kind, mirror, bytes }));
    }

    fn add_packet(&mut self, operation: &Operation, data: &[u8], outgoing: &Outgoing) {
        match *operation {
            Operation::Dispatch { kernel, .. } => self.add_bindings(outgoing.kernels.get(&kernel), data),
            Operation::DispatchIndirect { counts, kernel, .. } => {
                self.add(Kind::Reads, counts, size_of::<[u32; 3]>() as u64);
                self.add_bindings(outgoing.kernels.get(&kernel), data);
            }
            Operation::Copy { destination, source, size } => {
                self.add(Kind::Reads, source, size);
                self.add(Kind::Overwrites, destination, size);
            }
            Operation::Fill { destination, size, .. } => self.add(Kind::Overwrites, destination, size),
            Operation::Timestamp { destination } => self.add(Kind::Overwrites, destination, size_of::<u64>() as u64),
            _ => {}
        }
    }

    fn add_bindings(&mut self, footprint: Option<&Footprint>, kernargs: &[u8]) {
        // The server refuses a kernel that has gone.
        let Some(Footprint { writable, follows_addresses }) = footprint else { return };
        self.follows_addresses |= follows_addresses;
        for (&binding, &writes) in kernargs.as_chunks().0.iter().zip(writable) {
            let binding = u128::from_le_bytes(binding);
            self.add(if writes { Kind::Updates } else { Kind::Reads }, binding as u64, (binding >> 64) as u64);
        }
    }

    /// In the order of their kinds, with no byte twice in one kind.
    fn merged(mut self) -> Vec<Access> {
        for mirror in if self.follows_addresses { self.mirrors.addressed() } else { Vec::new() } {
            let Range { start, end } = mirror.addresses();
            self.add(Kind::Updates, start, end - start);
        }
        self.all.sort_unstable_by_key(|access| (access.kind, access.mirror.addresses().start, access.bytes.start));
        self.all.dedup_by(|next, last| {
            let joins =
                next.kind == last.kind && Arc::ptr_eq(&next.mirror, &last.mirror) && next.bytes.start <= last.bytes.end;
            last.bytes.end = if joins { last.bytes.end.max(next.bytes.end) } else { last.bytes.end };
            joins
        });
        self.all
    }
}

/// Each command that the server is to run, with its data.
fn packets<'a>(commands: &'a [Command], mut kernargs: &'a [u8]) -> impl Iterator<Item = (&'a Command, &'a [u8])> {
    let all = commands.iter().map(move |it| (it, kernargs.split_off(..it.kernarg_len).unwrap_or_default()));
    all.filter(|(it, _)| !matches!(it.packet.operation, Operation::WriteMarker { .. } | Operation::WaitMarker { .. }))
}

impl Channel {
    /// Sends a batch's commands, and takes them out of it. It stops at a wait that nothing sent so far will meet, and then
    /// says false. It blocks only while the channel's window is full.
    pub fn submit(&self, batch: &mut Batch, signalling: Signalling) -> Result<bool> {
        let outgoing = &mut *self.outgoing.lock();
        let (count, stores) = self.runnable(&batch.commands)?;
        let (commands, is_whole) = (&batch.commands[..count], count == batch.commands.len());
        if count > 0 || is_whole {
            SUBMITS.add(1);
            self.send(outgoing, commands, &batch.kernargs, signalling)?;
            self.incoming.progress.store(stores)?;
        }
        let bytes: usize = batch.commands.drain(..count).map(|command| command.kernarg_len).sum();
        batch.kernargs.drain(..bytes);
        Ok(is_whole)
    }

    /// How many of the commands can run, and what they store in markers.
    fn runnable(&self, commands: &[Command]) -> Result<(usize, Vec<Store>)> {
        let mut stores = Vec::<Store>::new();
        for (index, command) in commands.iter().enumerate() {
            match command.packet.operation {
                Operation::WriteMarker { marker: address, value } => {
                    stores.push(Store { address, marker: self.markers.get(address)?, value });
                }
                Operation::WaitMarker { marker: address, condition, value, mask } => {
                    let last = match stores.iter().rfind(|store| store.address == address) {
                        Some(store) => store.value,
                        None => self.incoming.progress.last_value(address, &self.markers.get(address)?),
                    };
                    if !condition.holds(last & mask, value) {
                        return Ok((index, stores));
                    }
                }
                _ => {}
            }
        }
        Ok((commands.len(), stores))
    }

    fn send(
        &self,
        outgoing: &mut Outgoing,
        commands: &[Command],
        kernargs: &[u8],
        signalling: Signalling,
    ) -> Result<()> {
        let mut accesses = Accesses { mirrors: &self.incoming.mirrors, all: Vec::new(), follows_addresses: false };
        packets(commands, kernargs).for_each(|(it, data)| accesses.add_packet(&it.packet.operation, data, outgoing));
        let (accesses, completed) = (accesses.merged(), self.incoming.progress.completed_packets());
        let Outgoing { sender, packets: sent, piece, .. } = outgoing;
        // What is read goes up before any of it is discarded.
        for Access { kind, mirror, bytes } in accesses.iter().rev() {
            match kind {
                Kind::Reads => mirror.upload(bytes.clone(), completed, piece, sender)?,
                Kind::Updates => mirror.track(sender).and(mirror.upload(bytes.clone(), completed, piece, sender))?,
                Kind::Overwrites => mirror.discard(bytes.clone()),
            }
        }
        for (command, data) in packets(commands, kernargs) {
            sender.push(&Request::Packet { packet: &command.packet.encode(), data })?;
            *sent += 1;
        }
        for Access { kind, mirror, bytes } in &accesses {
            mirror.note_use(bytes.clone(), *kind != Kind::Reads, *sent, completed);
            if *kind != Kind::Reads {
                let (address, len) = (mirror.addresses().start + bytes.start as u64, bytes.len() as u64);
                sender.push(&Request::Fetch { address, len, only_changes: *kind == Kind::Updates })?;
            }
        }
        let writes = accesses.first().is_some_and(|access| access.kind != Kind::Reads);
        let report = &mut sender.report;
        (report.packets, report.submits) = (*sent, report.submits + 1);
        report.is_visible = writes || !matches!(signalling, Signalling::Early);
        if let Signalling::AfterLog(reader) = signalling {
            report.log_reader = Some(reader);
        }
        let is_wanted = report.is_visible || report.submits >= MAX_SUBMITS_AHEAD / 4;
        // Uploads can wait to share a write with the work that needs them.
        let is_dispatch = |it: &Command| {
            matches!(it.packet.operation, Operation::Dispatch { .. } | Operation::DispatchIndirect { .. })
        };
        if is_wanted || commands.iter().any(is_dispatch) { sender.flush(is_wanted) } else { Ok(()) }
    }
}
