//! What is said on a node's port.
//!
//! | From | Bytes | |
//! |---|---|---|
//! | caller | 7, 1, 16 | the preamble: `codelet`, its version, and a session or zeros for the node |
//! | node | 7, 1, 1 | `codelet`, its version, and 1 if it has that session |
//! | both | | TLS, which the caller starts without waiting |
//!
//! Inside TLS the node itself is sent one [`Request`] and gives one [`Answer`]. Each is a 32-bit
//! little-endian length, then JSON. The first eight bytes each way are the same in every version.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use codelet_core::kernel::Image;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::tls;

const MAGIC: &[u8; 7] = b"codelet";
pub const VERSION: u8 = 1;
pub const LONGEST_MESSAGE: usize = 16 << 10;

/// Names a runtime at its node. It is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionId(#[serde(with = "hex")] [u8; 16]);

impl SessionId {
    /// The node itself.
    pub const NODE: Self = Self([0; 16]);

    pub fn random() -> io::Result<Self> {
        tls::random().map(Self)
    }

    pub fn preamble(self) -> Vec<u8> {
        [&MAGIC[..], &[VERSION], &self.0].concat()
    }

    /// Reads a preamble, and not a byte more. `None` if it is of another version.
    pub fn read(socket: &mut impl Read) -> io::Result<Option<Self>> {
        if read_version(socket)? != VERSION {
            return Ok(None);
        }
        read_array(socket).map(|session| Some(Self(session)))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}

fn read_array<const N: usize>(socket: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

fn read_version(socket: &mut impl Read) -> io::Result<u8> {
    match read_array::<8>(socket)? {
        [magic @ .., version] if magic == *MAGIC => Ok(version),
        _ => Err(io::Error::new(ErrorKind::InvalidData, "it does not speak codelet's protocol")),
    }
}

pub fn write_greeting(socket: &mut impl Write, has_session: bool) -> io::Result<()> {
    socket.write_all(&[&MAGIC[..], &[VERSION, has_session.into()]].concat())
}

pub fn read_greeting(socket: &mut impl Read) -> io::Result<()> {
    let version = read_version(socket)?;
    if version != VERSION {
        let cause = format!("it speaks version {version} of the protocol, and this is {VERSION}");
        return Err(io::Error::new(ErrorKind::InvalidData, cause));
    }
    match read_array(socket)? {
        [1] => Ok(()),
        _ => Err(io::Error::new(ErrorKind::NotFound, "its runtime has ended")),
    }
}

/// The image that a host wants run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// What the node lists it as, unless the machine file says otherwise.
    pub package: String,
    /// Tells it from the other images in its binary.
    pub identity: u64,
}

impl Wanted {
    /// Describes one of this program's images.
    pub fn of(image: &Image) -> Self {
        let package = image.project.map_or("", |project| project.package).into();
        Self { package, identity: crate::array::identify(image) }
    }
}

/// Asks for a runtime. Asking again for the same session does no more than asking once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub session: SessionId,
    /// A session to end first.
    pub replaces: Option<SessionId>,
    /// What the host calls the node.
    pub name: String,
    /// What the node lists the program as.
    pub program: String,
    pub wanted: Wanted,
    pub on: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The runtime can be dialled, and has this placement.
    Granted(String),
    /// It is worth asking again.
    Busy(String),
    /// The request is at fault.
    Refused(String),
    /// The runtime did not start.
    Failed(String),
}

pub fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    to.write_all(&[&checked(text.len())?.to_le_bytes()[..], &text].concat())?;
    to.flush()
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let length = checked(u32::from_le_bytes(read_array(from)?) as usize)?;
    let mut text = vec![0; length as usize];
    from.read_exact(&mut text)?;
    Ok(serde_json::from_slice(&text)?)
}

fn checked(length: usize) -> io::Result<u32> {
    match length {
        ..=LONGEST_MESSAGE => Ok(length as u32),
        _ => Err(io::Error::new(ErrorKind::InvalidData, "a message is too long")),
    }
}

/// A socket whose other end has only so long to talk, and may say only so much.
pub struct Bounded<'a> {
    socket: &'a TcpStream,
    pub deadline: Instant,
    pub bytes_left: usize,
}

impl<'a> Bounded<'a> {
    /// It allows a handshake, whose messages take less than 1 KiB.
    pub fn new(socket: &'a TcpStream, deadline: Instant) -> Self {
        Self { socket, deadline, bytes_left: 4 << 10 }
    }
}

/// The time until `deadline`, unless there is none.
pub fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left.is_zero() { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// Linux reports a socket's timeout as `EAGAIN`.
fn timed_out(cause: io::Error) -> io::Error {
    if cause.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { cause }
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.bytes_left == 0 {
            return Err(io::Error::new(ErrorKind::InvalidData, "it said too much"));
        }
        self.socket.set_read_timeout(Some(time_left(self.deadline)?))?;
        let most = buffer.len().min(self.bytes_left);
        let count = self.socket.read(&mut buffer[..most]).map_err(timed_out)?;
        self.bytes_left -= count;
        Ok(count)
    }
}

impl Write for Bounded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        use rustix::net::{SendFlags, sendmsg};
        self.socket.set_write_timeout(Some(time_left(self.deadline)?))?;
        // Before `main`, SIGPIPE still kills.
        let sent = sendmsg(self.socket, slices, &mut Default::default(), SendFlags::NOSIGNAL);
        sent.map_err(|cause| timed_out(cause.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
