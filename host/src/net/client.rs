//! Calling a node: to have a runtime started, and to connect to one.

use std::io::{self, ErrorKind, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use rustls::ClientConnection;
use serde::{Deserialize, Serialize};

use super::wire::{self, Answer, Bounded, LONGEST_MESSAGE, Request, SessionId, time_left};
use super::{Key, NodeEntry, Secured, Wanted, tls};
use crate::Error;
use crate::log::{Level, log};

/// How long one of a name's addresses has to take a connection.
const CONNECTING: Duration = Duration::from_secs(2);
/// How long a wait lasts before it is mentioned.
const QUIET: Duration = Duration::from_secs(1);

/// How any machine that has the key reaches a runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// Its node's, as `HOST:PORT`.
    pub address: String,
    pub(super) session: SessionId,
}

/// A runtime that has started. Its node ends it unless it is dialled soon, so dial it before
/// waiting for other nodes.
#[derive(Clone, Debug)]
pub struct Launched {
    /// How to reach it.
    pub contact: Contact,
    /// The units that it was granted. Any paths in this are the node's.
    pub placement: String,
}

/// Has a node start a runtime. Until `deadline` it waits for the node to listen, and for other
/// runtimes to give up the units that this one needs.
pub fn launch(
    node: &NodeEntry,
    key: &Key,
    wanted: &Wanted,
    deadline: Instant,
) -> Result<Launched, Error> {
    negotiate(None, node, key, wanted, deadline)
}

/// Like [`launch`], but the node first kills the runtime `lost` if it still has it.
pub fn relaunch(
    lost: &Contact,
    node: &NodeEntry,
    key: &Key,
    wanted: &Wanted,
    deadline: Instant,
) -> Result<Launched, Error> {
    negotiate(Some(lost.session), node, key, wanted, deadline)
}

fn negotiate(
    replaces: Option<SessionId>,
    node: &NodeEntry,
    key: &Key,
    wanted: &Wanted,
    deadline: Instant,
) -> Result<Launched, Error> {
    let NodeEntry { name, address, on, image } = node.clone();
    let about = |cause: String| format!("node {} at {address}: {cause}", node.name);
    let session = SessionId::random().map_err(|cause| Error::System(cause.to_string()))?;
    let program = image.unwrap_or_else(|| wanted.package.clone());
    let request = Request { session, replaces, name, program, wanted: wanted.clone(), on };

    let (start, mut pauses) = (Instant::now(), Pauses::until(deadline));
    // Whoever lost a runtime has said so already.
    let (mut is_mentioned, mut obstacle) = (replaces.is_some(), None);
    loop {
        let cause = match ask(&address, key, &request, deadline) {
            Ok(Answer::Granted(placement)) => {
                return Ok(Launched { contact: Contact { address, session }, placement });
            }
            Ok(Answer::Refused(cause)) => return Err(Error::Placement(about(cause))),
            Ok(Answer::Failed(cause)) => return Err(Error::System(about(cause))),
            Ok(Answer::Busy(cause)) => cause,
            Err(cause) if is_final(&cause) => {
                return Err(Error::Placement(about(cause.to_string())));
            }
            // The last attempt may have had next to no time.
            Err(cause) => match (cause.kind(), obstacle) {
                (ErrorKind::TimedOut, Some(earlier)) => earlier,
                (ErrorKind::TimedOut, None) => "it does not answer".into(),
                (ErrorKind::ConnectionRefused, _) => "nothing listens there".into(),
                (ErrorKind::UnexpectedEof, _) => "it hung up".into(),
                _ => cause.to_string(),
            },
        };
        if !is_mentioned && start.elapsed() >= QUIET {
            is_mentioned = true;
            log(Level::Info, Some(&node.name), format_args!("waiting for {address}: {cause}"));
        }
        if !pauses.take() {
            let waited = start.elapsed();
            return Err(Error::System(about(format!("{cause} (waited {waited:.1?})"))));
        }
        obstacle = Some(cause);
    }
}

/// Whether whatever is at the address has shown that it will never do.
fn is_final(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::InvalidData | ErrorKind::PermissionDenied)
}

fn ask(address: &str, key: &Key, request: &Request, deadline: Instant) -> io::Result<Answer> {
    let (socket, mut tls) = connect(address, SessionId::NODE, key, deadline)?;
    let mut socket = Bounded::new(&socket, deadline);
    socket.bytes_left += LONGEST_MESSAGE;
    let mut stream = rustls::Stream::new(&mut tls, &mut socket);
    wire::send(&mut stream, request)?;
    wire::receive(&mut stream)
}

/// Connects to a runtime. It fails at once if the runtime or its node has gone.
pub fn dial(contact: &Contact, key: &Key, deadline: Instant) -> io::Result<Secured> {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    let mut pauses = Pauses::until(deadline);
    loop {
        match connect(&contact.address, contact.session, key, deadline) {
            Ok((socket, tls)) => return Secured::new(socket, tls.into()),
            // A crowded node hangs up on those who are slow.
            Err(cause)
                if matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
                    && pauses.take() => {}
            Err(cause) => return Err(cause),
        }
    }
}

pub(super) fn connect(
    address: &str,
    session: SessionId,
    key: &Key,
    deadline: Instant,
) -> io::Result<(TcpStream, ClientConnection)> {
    let socket = reach(address, deadline)?;
    socket.set_nodelay(true)?;
    let mut tls = key.credentials.client(session)?;
    let mut opening = session.preamble();
    tls.write_tls(&mut opening)?;
    let mut bounded = Bounded::new(&socket, deadline);
    bounded.write_all(&opening)?;
    wire::read_greeting(&mut bounded)?;
    tls::shake(&mut tls, &mut bounded)?;
    Ok((socket, tls))
}

fn reach(address: &str, deadline: Instant) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in address.to_socket_addrs()? {
        outcome = TcpStream::connect_timeout(&address, time_left(deadline)?.min(CONNECTING));
        if let Ok(socket) = &outcome {
            // Calling an idle local port again and again can join a socket to itself.
            if socket.local_addr()? != address {
                break;
            }
            outcome = Err(ErrorKind::ConnectionRefused.into());
        }
    }
    outcome
}

/// The waits between attempts, which grow.
struct Pauses {
    next: Duration,
    deadline: Instant,
}

impl Pauses {
    const LONGEST: Duration = Duration::from_millis(200);

    fn until(deadline: Instant) -> Self {
        Self { next: Duration::from_millis(2), deadline }
    }

    /// Waits, and says whether there is time for another attempt.
    fn take(&mut self) -> bool {
        thread::sleep(time_left(self.deadline).unwrap_or_default().min(self.next));
        self.next = (2 * self.next).min(Self::LONGEST);
        time_left(self.deadline).is_ok()
    }
}
