//! The process that holds one user's trees, engine and devices.
//!
//! It confines itself before it starts a thread. Then it takes connections from the supervisor, which is its only way to
//! anything else.

mod clients;
mod confinement;
mod devices;
mod supervisor;
mod system_calls;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use gpufs_engine::Engine;
use gpufs_limits::{Account, Policy, Sharing};
use gpufs_tree::{Server, User, runs, stats};
use gpufs_wire::{Error, text};

use self::clients::Clients;
use self::supervisor::Supervisor;
use crate::Embedded;
use crate::link::{Assignment, Event, Link, Own, Request, Start, Status, ToWorker};

/// This very program, even if its file is replaced by another version.
pub const OWN_PROGRAM: &str = "/proc/self/exe";
/// It stays so long with nothing to hold, as a GPU takes long to open and commands tend to come in a row.
const LINGER: Duration = Duration::from_secs(3);

struct Worker {
    user: User,
    account: Arc<Account>,
    engine: Arc<Engine>,
    supervisor: Arc<Supervisor>,
    clients: Arc<Clients>,
}

/// All of the command `link::COMMAND`. No thread may have been started.
pub fn run() -> io::Result<()> {
    gpufs_device::child::end_with_parent()?;
    // SAFETY: nothing here owns a descriptor yet. Any that there is, the server had from whoever started it.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    confinement::drop_capabilities()?;
    let link = Link::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?), u32::MAX, None)?;
    match link.receive()? {
        Request { tag, message: Start::Survey { devices, threads }, .. } => {
            link.reply(tag, devices::survey(&devices, threads));
            // SAFETY: it ends the process, and runs none of the drivers' code.
            unsafe { libc::_exit(0) }
        }
        Request { message: Start::Serve(assignment), .. } => serve(link, *assignment),
    }
}

fn serve(link: Link, assignment: Assignment) -> io::Result<()> {
    let Assignment { setup, user, settings, slice, cache, last_ending } = assignment;
    let machine = confinement::set_limits(setup.machine)?;
    let confinement = confinement::confine(&setup.readable, cache.as_deref())?;
    let devices = devices::open(&setup, cache).map_err(io::Error::other)?;
    let counted = setup.counts_mapped_memory.then_some("mapped_memory");
    let in_force = Vec::from_iter(confinement.in_force().chain(counted)).join(" ");
    let info = format!("worker {}\nconfinement {in_force}\n", std::process::id());
    let supervisor = Supervisor::new(link, info, last_ending.map(|ending| text::line(&ending) + "\n"));
    let reporter = supervisor.clone();
    let sharing = Sharing {
        owner: setup.owner,
        settings: setup.defaults,
        compiler: Some(OWN_PROGRAM.into()),
        report: Box::new(move |event| {
            reporter
                .notify(Own::Event(Event::Report { kind: event.kind.into(), message: text::sentence(event.message) }))
        }),
    };
    let policy = Policy::shared(sharing, machine).leasing_from(supervisor.clone());
    let server = Server::new(Engine::shared(devices, policy).map_err(io::Error::other)?).under(supervisor.clone());
    let (user, engine) = (User::new(&user), server.engine.clone());
    engine.join(supervisor.clone(), slice);
    let account = engine.account(&user);
    account.change(&settings);
    supervisor.serve(&account);
    let clients = Clients::new(Embedded::new(Arc::new(server), &user), supervisor.clone())?;
    let worker = Arc::new(Worker { user, account, engine, supervisor, clients });

    let ((sender, requests), answerer, link) = (mpsc::channel(), worker.clone(), &worker.supervisor.link);
    thread::Builder::new().name("requests".into()).spawn(move || answerer.answer_all(&requests))?;
    // These read buffers, which a client can keep locked for seconds. Nobody who asks anything else must wait for that.
    let ((slow_sender, slow_requests), answerer) = (mpsc::channel(), worker.clone());
    thread::Builder::new()
        .name("reports".into())
        .spawn(move || slow_requests.iter().for_each(|it| answerer.answer(it)))?;
    while let Ok(request) = link.receive() {
        let is_slow = matches!(request.message, ToWorker::Samples | ToWorker::LookUp { .. });
        if if is_slow { &slow_sender } else { &sender }.send(request).is_err() {
            break;
        }
    }
    // SAFETY: it ends the process, and runs none of its code. The supervisor has gone, or has given this worker up.
    unsafe { libc::_exit(0) }
}

impl Worker {
    fn answer_all(&self, requests: &mpsc::Receiver<Request<ToWorker>>) {
        let (mut busy, mut adopted) = (Instant::now(), 0);
        loop {
            if let Ok(request) = requests.recv_timeout(LINGER / 6) {
                if matches!(request.message, ToWorker::Adopt(..)) {
                    (busy, adopted) = (Instant::now(), adopted + 1);
                }
                self.answer(request);
            }
            let Status { connections, has_objects } = self.status();
            if connections > 0 || has_objects {
                busy = Instant::now();
            } else if busy.elapsed() > LINGER {
                self.supervisor.notify(Own::Idle { adopted, samples: self.samples() });
            }
        }
    }

    fn status(&self) -> Status {
        // In this order: with no connection, nothing can make an object.
        let connections = self.clients.count();
        Status { connections, has_objects: self.engine.spaces(&self.user).iter().any(|space| !space.is_empty()) }
    }

    fn samples(&self) -> stats::Samples {
        stats::samples(&self.account, &self.engine.spaces(&self.user))
    }

    fn answer(&self, Request { tag, message, mut descriptors }: Request<ToWorker>) {
        let Self { user, engine, supervisor, .. } = self;
        let link = &supervisor.link;
        match message {
            ToWorker::Adopt(handover, without_token) => match descriptors.pop() {
                Some(socket) => self.clients.adopt(socket, handover, without_token, || {
                    link.reply(tag, Ok(()));
                    link.is_open()
                }),
                None => {
                    link.reply::<()>(tag, Err(Error::new(libc::EMFILE, "this user's worker has no descriptor left")))
                }
            },
            ToWorker::Lend { guest, address } => match engine.lend(&User::new(&guest), address) {
                Ok(Some((terms, descriptors))) => link.reply_with(tag, Ok(Some(terms)), &descriptors),
                other => link.reply(tag, other.map(|_| None::<()>).map_err(Into::into)),
            },
            ToWorker::LookUp { guest, name, device } => {
                link.reply(tag, Ok(engine.look_up(user, &User::new(&guest), &name, &device)));
            }
            ToWorker::Samples => link.reply(tag, Ok(self.samples())),
            ToWorker::Runs => link.reply(tag, Ok(runs::of(&engine.spaces(user)))),
            ToWorker::Status => link.reply(tag, Ok(self.status())),
            ToWorker::Kill { device, id } => {
                link.reply(tag, engine.kill(user, device.as_deref(), id).map_err(Into::into))
            }
            ToWorker::Limits(settings) => {
                self.account.change(&settings);
                link.reply(tag, Ok(()));
            }
            ToWorker::Apply(addresses, change) => {
                engine.apply(addresses, &change);
                link.reply(tag, Ok(()));
            }
            ToWorker::Forget { guest } => {
                engine.forget(&User::new(&guest));
                link.reply(tag, Ok(()));
            }
        }
    }
}
