//! Opening a device, and making things on it.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::client::{Address, Client, on_demand, token_from_env};
use gpufs_wire::RootInfo;

use crate::embedded::OwnServer;
use crate::error::Outcome;
use crate::session::{Session, word};
use crate::staging::Staging;
use crate::{Buffer, BusAddress, Error, Marker, Pod, Queue, Result, Shader};

const DEFAULT_QUEUE_PACKETS: u32 = 1024;

/// A device, in this process or on a server. Clones share one connection.
///
/// Whatever is made from it keeps it open, and is deleted when dropped or when the process dies. A child made by `fork`
/// must open a device of its own.
#[derive(Clone)]
pub struct Device {
    pub(crate) session: Arc<Session>,
    pub(crate) staging: Arc<Staging>,
    pub(crate) root_info: Arc<RootInfo>,
}

/// Which device to open, and where. As it comes, it means the default device of a server inside this process.
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    server: Option<String>,
    device: String,
    token: Option<String>,
    threads: Option<NonZeroUsize>,
    starts_server: bool,
}

impl Options {
    /// The default device, inside this process.
    pub fn new() -> Self {
        Self::default()
    }

    /// As `new`, but on the server that the variable `GPUFS` names, if it is set and not empty.
    pub fn from_env() -> Self {
        let server = std::env::var_os("GPUFS").filter(|address| !address.is_empty());
        Self { server: server.map(|address| address.to_string_lossy().into()), ..Self::default() }
    }

    /// The server that `GPUFS` names, or else the one at the default socket, which is started if there is none.
    ///
    /// That takes the `gpufs` command: beside this program or library, in `../bin` from there, or on `PATH`. Such a
    /// server ends by itself when it has had no client and no object for a while.
    pub fn shared() -> Self {
        let named = Self::from_env();
        if named.server.is_some() { named } else { Self { starts_server: true, ..named.connect("") } }
    }

    /// Uses the server at `unix!PATH`, `tcp!HOST!PORT`, `vsock!CID!PORT`, a path or `HOST:PORT`. The empty address is
    /// the default socket.
    pub fn connect(self, address: &str) -> Self {
        Self { server: Some(address.into()), ..self }
    }

    /// Picks a device, as `gpufs devices` names it. The empty name is the default device.
    pub fn device(self, name: &str) -> Self {
        Self { device: name.into(), ..self }
    }

    /// Says who you are, to a server that takes tokens. By default this is the variable `GPUFS_TOKEN`.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Sets the threads for each run on the CPU; 0 means one for each core. A server keeps its own setting.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: NonZeroUsize::new(threads), ..self }
    }

    /// Opens the device. A server inside this process is private: it has a bus of its own, and listens nowhere.
    pub fn open(&self) -> Result<Device> {
        let (client, own_server) = match &self.server {
            Some(address) => (connect(address, self)?, None),
            None => OwnServer::start(&self.device, self.threads).map(|(client, server)| (client, Some(server)))?,
        };
        let session = Session::new(client, own_server)?;
        let staging = Arc::new(Staging::new(self.server.as_deref().is_some_and(is_on_this_machine)));
        Ok(Device { root_info: Arc::new(RootInfo::parse(&session.root().read("info")?)), session, staging })
    }
}

fn connect(address: &str, options: &Options) -> Result<Client> {
    let starts_server = options.starts_server && address.is_empty();
    let address = match address {
        "" => Address::default_socket().lift()?,
        _ => address.parse().map_err(|error| Error::invalid(format_args!("bad address {address:?}: {error}")))?,
    };
    let connect = || Client::connect(&address, &options.device, options.token.clone().or_else(token_from_env));
    let client = match &address {
        Address::Unix(socket) if starts_server => on_demand::connect_or_start(socket, connect),
        _ => connect(),
    };
    client.map_err(|error| match error.errno {
        libc::ENODEV | libc::EACCES | libc::EPERM | libc::EMFILE | libc::EDQUOT => {
            Error::new(error.errno, error.message)
        }
        _ => Error::new(libc::ECONNREFUSED, error.message),
    })
}

fn is_on_this_machine(address: &str) -> bool {
    address.is_empty() || matches!(address.parse(), Ok(Address::Unix(_)))
}

impl Device {
    /// The default device of the server that `GPUFS` names, or else of one inside this process.
    pub fn open() -> Result<Self> {
        Options::from_env().open()
    }

    /// The default device of the server at `address`. See [`Options::connect`].
    pub fn connect(address: &str) -> Result<Self> {
        Options::new().connect(address).open()
    }

    /// Such as `cpu`.
    pub fn name(&self) -> &str {
        &self.capabilities().name
    }

    /// The present value of a key of the root's `info` file, such as `backend`, `warning` or `max_buffer_bytes`.
    pub fn info(&self, key: &str) -> Result<Option<String>> {
        self.session.root().info(key)
    }

    /// `len` zeroes in the device's own memory, which is the fastest for shaders, and is never mapped.
    pub fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::create(self, len, "")
    }

    /// `len` zeroes in host memory, which is [mapped](Buffer::mapped) unless the server is across a network.
    pub fn host_buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::create(self, len, " host")
    }

    /// A buffer in the device's own memory, with a copy of `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.buffer(values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// Finds a buffer that has [a name](Buffer::set_name): `NAME` for one of this user's, or `USER/NAME`.
    pub fn lookup(&self, name: &str) -> Result<BusAddress> {
        self.session.root().command(&format!("lookup {}", word("name", name)?))?.parse()
    }

    /// A buffer that is the very memory and marker of another, of any process and device of this server.
    pub fn window<T: Pod>(&self, address: BusAddress) -> Result<Buffer<T>> {
        Buffer::window(&self.session, address, true)
    }

    /// A marker that belongs to no buffer. It starts at 0.
    pub fn marker(&self) -> Result<Marker> {
        self.host_buffer::<u64>(1)?.marker()
    }

    /// Loads a SPIR-V module: a binary in either byte order, or assembly text.
    pub fn shader(&self, spirv: &[u8]) -> Result<Shader> {
        Shader::create(&self.session, spirv)
    }

    /// A queue of the usual size.
    pub fn queue(&self) -> Result<Queue> {
        self.queue_with_capacity(DEFAULT_QUEUE_PACKETS)
    }

    /// A queue whose ring holds that many packets, a power of two. A batch may be longer than that.
    pub fn queue_with_capacity(&self, packets: u32) -> Result<Queue> {
        Queue::create(self, packets, "")
    }
}

/// It leaves out the token.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self { server, threads, .. }, device) = (self, &self.device.split(':').next().unwrap_or_default());
        f.debug_struct("Options")
            .field("server", server)
            .field("device", device)
            .field("threads", threads)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Device").field(&self.name()).finish()
    }
}
