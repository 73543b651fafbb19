//! The node: it starts runtimes, and passes them the connections that come to its port.

mod offer;
mod sessions;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use rustix::net::{Shutdown, listen, shutdown};
use rustls::{ServerConnection, Stream};

pub use offer::parse_request;
use sessions::{Session, Sessions};

use super::porch::{Porch, STAY};
use super::wire::{self, Bounded, LONGEST_MESSAGE, Request, SessionId};
use super::{DEFAULT_PORT, Key, named};
use crate::log::{Level, log};
use crate::placement::Others;
use crate::{Error, Placement};

/// What a node's operator chooses.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Only those who have it are served.
    pub key: Key,
    /// Loopback by default. Port 0 is any free one.
    pub listen: SocketAddr,
    /// The units that its runtimes share out.
    pub offer: Placement,
    /// The programs that it may run, by the names that hosts ask for.
    pub images: BTreeMap<String, PathBuf>,
    /// How long a runtime has to start, and then how long it waits to be dialled.
    pub patience: Duration,
    /// The level at which it logs its runtimes' starts and ends, and what it refuses.
    pub journal: Level,
}

impl Settings {
    /// Where a node listens by default.
    pub const LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), DEFAULT_PORT);

    /// The defaults, which list no image.
    pub fn new(key: Key) -> Self {
        Self {
            key,
            listen: Self::LOOPBACK,
            offer: Placement::default(),
            images: BTreeMap::new(),
            patience: Duration::from_secs(10),
            journal: Level::Debug,
        }
    }
}

/// A node that is serving, on threads of its own. Dropping it stops it, and kills its runtimes.
pub struct Node {
    address: SocketAddr,
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

struct Shared {
    key: Key,
    port: TcpListener,
    named: named::Listener,
    porch: Arc<Porch>,
    sessions: Sessions,
}

/// What a connection turns out to be for.
enum Errand {
    Dial(Arc<Session>),
    Launch(Box<(ServerConnection, Request)>),
}

impl Node {
    /// Starts to listen.
    pub fn start(settings: Settings) -> Result<Self, Error> {
        if !matches!(settings.offer.others, Others::None) {
            let cause = format!("a node offers only its own units, not {}", settings.offer);
            return Err(Error::Placement(cause));
        }
        settings.images.values().try_for_each(|path| check_program(path))?;
        let failed = |cause: io::Error| Error::System(cause.to_string());
        let port = TcpListener::bind(settings.listen).map_err(|cause| {
            Error::System(format!("cannot listen on {}: {cause}", settings.listen))
        })?;
        // Every other machine of a lab may dial at once.
        listen(&port, 1024).map_err(|cause| failed(cause.into()))?;
        let named = named::Listener::bind().map_err(failed)?;

        let (address, key) = (port.local_addr().map_err(failed)?, settings.key.clone());
        let sessions = Sessions::new(settings, named.name.clone());
        let shared = Arc::new(Shared { key, port, named, porch: Arc::default(), sessions });
        let mut node = Self { address, shared, threads: Vec::new() };
        for accept in [Shared::accept_caller, Shared::accept_runtime] {
            let shared = node.shared.clone();
            let thread = thread::Builder::new().name("node".into());
            node.threads.push(thread.spawn(move || shared.serve(accept)).map_err(failed)?);
        }
        Ok(node)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    #[cfg(test)]
    pub(super) fn socket(&self) -> &named::Name {
        &self.shared.named.name
    }

    /// How many of its runtimes have not ended.
    pub fn runtimes(&self) -> usize {
        self.shared.sessions.len()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Shared { port, named, porch, sessions, .. } = &*self.shared;
        sessions.close();
        // This fails each `accept`, even one that is waiting.
        let _ = (shutdown(port, Shutdown::Both), shutdown(&named.socket, Shutdown::Both));
        self.threads.drain(..).for_each(|thread| _ = thread.join());
        porch.evict_all();
    }
}

fn check_program(path: &Path) -> Result<(), Error> {
    let cause = match access(path, Access::EXEC_OK) {
        Ok(()) if path.is_file() => return Ok(()),
        Ok(()) => "it is not a file".into(),
        Err(cause) => io::Error::from(cause).to_string(),
    };
    Err(Error::Placement(format!("cannot run the image {path:?}: {cause}")))
}

impl Shared {
    fn serve(self: Arc<Self>, accept: fn(&Arc<Self>) -> io::Result<()>) {
        while self.sessions.is_open() {
            if let Err(cause) = accept(&self) {
                log(Level::Debug, None, format_args!("cannot take a connection: {cause}"));
                // It may be short of files, until others have hung up.
                thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn accept_runtime(self: &Arc<Self>) -> io::Result<()> {
        let (link, node) = (self.named.accept()?, self.clone());
        link.set_read_timeout(Some(STAY))?;
        thread::Builder::new().spawn(move || node.sessions.join(link)).map(drop)
    }

    fn accept_caller(self: &Arc<Self>) -> io::Result<()> {
        let (caller, _) = self.port.accept()?;
        caller.set_nodelay(true)?;
        let (vetter, node) = (self.clone(), self.clone());
        let welcome = move |caller, errand| match errand {
            Errand::Dial(session) => session.pass(&caller),
            Errand::Launch(launch) => node.launch(caller, launch.0, launch.1),
        };
        self.porch.admit(caller, move |caller| vetter.vet(caller), welcome);
        Ok(())
    }

    fn vet(&self, caller: &mut Bounded<'_>) -> io::Result<Errand> {
        let id = SessionId::read(caller)?;
        let session = id.and_then(|id| self.sessions.find(id));
        wire::write_greeting(caller, session.is_some() || id == Some(SessionId::NODE))?;
        match (session, id) {
            (Some(session), _) => Ok(Errand::Dial(session)),
            (None, Some(SessionId::NODE)) => {
                let mut tls = self.key.credentials.accept(SessionId::NODE, caller)?;
                caller.bytes_left += LONGEST_MESSAGE;
                let request = wire::receive(&mut Stream::new(&mut tls, caller))?;
                Ok(Errand::Launch(Box::new((tls, request))))
            }
            (None, _) => {
                // To hang up with its bytes unread would be a reset, which can lose the greeting.
                io::copy(caller, &mut io::sink())?;
                Err(io::Error::other("it wants another version, or a runtime that is not here"))
            }
        }
    }

    fn launch(&self, caller: TcpStream, mut tls: ServerConnection, request: Request) {
        let from = caller.peer_addr().map_or("a host".into(), |peer| peer.ip().to_string());
        self.sessions.run(request, &from, move |answer| {
            let mut caller = Bounded::new(&caller, Instant::now() + STAY);
            // A host that misses the answer asks again, or else never dials.
            let _ = wire::send(&mut Stream::new(&mut tls, &mut caller), &answer);
        });
    }
}
