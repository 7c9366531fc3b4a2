//! The client's end of a channel, on which our Vulkan driver works a device across a network. `docs/remote.md` has the rules.
//!
//! Requests go out through `sender`, and wait for no reply. A thread reads the events, and tells `progress`. Memory that
//! the program maps is a `mirror`, and markers never leave this process: one channel runs all its work in order.

mod addresses;
mod markers;
mod mirror;
mod progress;
mod sender;
mod submit;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::thread;

use gpufs_spirv::Specialization;
use gpufs_wire::channel::{Event, PIECE_BYTES, Recipe, Request, VERSION, decode};
use gpufs_wire::{Checks, File};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use self::addresses::Addresses;
use self::markers::Markers;
use self::mirror::{Mirror, Mirrors};
use self::progress::Progress;
use self::sender::Sender;
pub use self::submit::{Footprint, Signalling};
use crate::error::{Cause, Outcome};
use crate::session::{Object, hexadecimal, unexpected};
use crate::{CompileOptions, Device, Error, Marker, Result};

/// Dropping it, and all that was made with it, frees everything on the server.
pub struct Channel {
    object: Arc<Object>,
    /// Held for the whole of a request, and so before any other lock.
    outgoing: Mutex<Outgoing>,
    incoming: Arc<Incoming>,
    markers: Markers,
}

struct Outgoing {
    sender: Sender,
    addresses: Addresses,
    kernels: FxHashMap<u64, Footprint>,
    last_kernel: u64,
    /// How many have been sent.
    packets: u64,
    /// Room for a piece of mapped memory.
    piece: Vec<u8>,
}

/// What events change. The thread that reads them never waits for `outgoing`.
#[derive(Default)]
struct Incoming {
    progress: Arc<Progress>,
    mirrors: Mirrors,
}

/// A buffer on the server, which is freed when this is dropped.
pub struct Allocation {
    channel: Arc<Channel>,
    pub address: u64,
    pub len: usize,
    /// Only of host memory.
    pub(crate) mirror: Option<Arc<Mirror>>,
}

/// A kernel on the server, which is deleted when this is dropped.
pub struct RemoteKernel {
    channel: Arc<Channel>,
    pub handle: u64,
}

/// A module's entry point, and what to tell its compile.
pub struct Source<'a> {
    /// What a failure calls it.
    pub name: &'a str,
    pub spirv: &'a [u8],
    pub specialization: &'a Specialization,
    pub entry: &'a str,
    pub options: &'a CompileOptions,
    pub footprint: Footprint,
    /// Whether to wait for the server's verdict. If not, a refusal fails the channel at the kernel's first dispatch.
    pub is_doubtful: bool,
}

impl Channel {
    /// Its buffers lie within `address_bytes` of the bus.
    pub fn open(device: &Device, address_bytes: u64) -> Result<Arc<Self>> {
        let object = device.session.create(format_args!("c {address_bytes}")).map_err(|error| match error.kind() {
            crate::ErrorKind::InvalidInput => other_version(),
            _ => error,
        })?;
        let addresses = Addresses::new(addresses_in(&object.directory.read("info")?)?);
        let (file, incoming) = (Arc::<dyn File>::from(object.directory.open("channel")?), Arc::<Incoming>::default());
        let (events, theirs) = (file.clone(), incoming.clone());
        let receive = move || theirs.progress.fail(events.follow(&mut |events| theirs.receive(events)).into_error());
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-channel".into()).spawn(receive)).lift()?;
        let (sender, (kernels, last_kernel, packets, piece)) =
            (Sender::start(file, &incoming.progress)?, Default::default());
        let outgoing = Mutex::new(Outgoing { sender, addresses, kernels, last_kernel, packets, piece });
        Ok(Arc::new(Self { object, outgoing, incoming, markers: Markers::default() }))
    }

    /// Why nothing more will complete, if that is so. It makes no system call.
    pub fn failure(&self) -> Option<Error> {
        self.incoming.progress.failure()
    }

    /// Says that the program is waiting for work to complete, which counts as a round trip if that takes a reply.
    pub fn note_wait(&self) {
        self.incoming.progress.note_wait();
    }

    /// If it `is_doubtful`, this waits for the server's verdict. If not, a refusal fails the channel.
    pub fn allocate(self: &Arc<Self>, len: usize, is_host: bool, is_doubtful: bool) -> Result<Allocation> {
        let Outgoing { sender, addresses, .. } = &mut *self.outgoing.lock();
        let address = addresses.take(len as u64).ok_or_else(|| Error::new(libc::ENOMEM, "no addresses are left"))?;
        let mut send = || {
            let mirror = is_host.then(|| Mirror::new(address, len)).transpose()?;
            sender.ask(&Request::Allocate { address, len: len as u64, is_host, answer: is_doubtful }, is_doubtful)?;
            Ok(mirror)
        };
        let mirror = send().inspect_err(|_: &Error| addresses.give_back(address))?;
        self.incoming.mirrors.insert(mirror.clone());
        Ok(Allocation { channel: self.clone(), address, len, mirror })
    }

    pub fn compile(self: &Arc<Self>, source: Source) -> Result<RemoteKernel> {
        let mut outgoing = self.outgoing.lock();
        outgoing.last_kernel += 1;
        let (kernel, Checks { allowed, is_robust, limits }) = (outgoing.last_kernel, &source.options.checks);
        outgoing.kernels.insert(kernel, source.footprint);
        let recipe = Recipe {
            name: source.name,
            entry: source.entry,
            constants: source.specialization.clone().into_iter().collect(),
            subgroup_size: source.options.subgroup_size,
            allowed: allowed.iter().map(ToString::to_string).collect(),
            is_robust: *is_robust,
            limits: limits.map(|limits| limits.to_string()),
        };
        let (sender, answer) = (&mut outgoing.sender, source.is_doubtful);
        let sent =
            source.spirv.chunks(PIECE_BYTES).try_for_each(|bytes| sender.push(&Request::Module { kernel, bytes }));
        let sent = sent.and_then(|()| sender.ask(&Request::Compile { kernel, recipe, answer }, answer));
        drop(outgoing);
        let kernel = RemoteKernel { channel: self.clone(), handle: kernel };
        sent.map(|()| kernel)
    }

    /// One that only this channel's packets and this process know. It starts at 0.
    pub fn marker(&self) -> Result<Marker> {
        let (address, marker) = self.markers.create()?;
        Ok(Marker::private(marker, address, &self.object))
    }
}

impl Incoming {
    fn receive(&self, mut events: &[u8]) -> gpufs_wire::Result<()> {
        while !events.is_empty() {
            match decode(&mut events)? {
                Event::Changes(changes) => self.mirrors.apply(changes),
                Event::Log(line) => self.progress.log(line),
                Event::Reached => self.progress.reach(),
                Event::Answer(None) => self.progress.answer(Ok(())),
                Event::Answer(Some((errno, why))) => self.progress.answer(Err(Error::new(errno, why.to_owned()))),
            }
        }
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Outgoing { sender, addresses, .. } = &mut *self.channel.outgoing.lock();
        self.channel.incoming.mirrors.remove(self.address);
        addresses.give_back(self.address);
        // A channel that has failed has freed it.
        let _ = sender.ask(&Request::Free { address: self.address }, false);
    }
}

impl Drop for RemoteKernel {
    fn drop(&mut self) {
        let Outgoing { sender, kernels, .. } = &mut *self.channel.outgoing.lock();
        kernels.remove(&self.handle);
        let _ = sender.ask(&Request::Release { kernel: self.handle }, false);
    }
}

fn other_version() -> Error {
    Error::new(libc::EOPNOTSUPP, "the server is another release of gpufs; across a network the driver needs its own")
}

/// `info` is the channel's.
fn addresses_in(info: &str) -> Result<Range<u64>> {
    let value = |key| info.lines().find_map(|line| line.strip_prefix(key));
    if value("version ") != Some(&VERSION.to_string()) {
        return Err(other_version());
    }
    let ends = value("addresses ").and_then(|both| both.split_once(' '));
    ends.and_then(|(start, end)| Some(hexadecimal(start)?..hexadecimal(end)?)).ok_or_else(|| unexpected(info))
}
