//! The named socket between a node and its runtimes.
//!
//! A runtime sends its [`SessionId`], and is sent a [`Welcome`]. After that each byte from the node
//! carries a TCP socket, and a byte from the runtime says that someone with the key has dialled it.
//! Its name is abstract, so no file is left however the node ends. Both ends make sure
//! that the other is the same user.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Uid, geteuid};
use serde::{Deserialize, Serialize};

use super::key::Secret;
use super::wire::SessionId;
use super::{Wanted, tls};

/// Holds a runtime's [`Orders`].
pub const VARIABLE: &str = "CODELET_NODE";

/// What a runtime is started with. None of it is secret.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub version: u8,
    pub socket: Name,
    pub session: SessionId,
    pub wanted: Wanted,
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub secret: Secret,
    pub name: String,
    pub placement: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    pub fn connect(&self) -> io::Result<UnixStream> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.0)?)?;
        check_user(&socket, geteuid()).map(|()| socket)
    }
}

pub fn check_user(socket: &UnixStream, user: Uid) -> io::Result<()> {
    if net::sockopt::socket_peercred(socket)?.uid != user {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is another user's"));
    }
    Ok(())
}

pub struct Listener {
    pub socket: UnixListener,
    pub name: Name,
}

impl Listener {
    pub fn bind() -> io::Result<Self> {
        let name = format!("codelet-node-{}", hex::encode(tls::random::<8>()?));
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        Ok(Self { socket, name: Name(name) })
    }

    pub fn accept(&self) -> io::Result<UnixStream> {
        let (link, _) = self.socket.accept()?;
        check_user(&link, geteuid()).map(|()| link)
    }
}

const AT_ONCE: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);

/// Sends a caller's socket. It fails rather than wait for a runtime that is behind.
pub fn pass(link: &UnixStream, caller: &TcpStream) -> io::Result<()> {
    let (files, mut space) =
        ([caller.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(link, &[IoSlice::new(&[0])], &mut control, AT_ONCE)?;
    Ok(())
}

/// Waits for a caller's socket. `None` if this process had no room for it.
pub fn take(link: &UnixStream) -> io::Result<Option<TcpStream>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    let receive = || net::recvmsg(link, &mut [IoSliceMut::new(&mut [0])], &mut control, flags);
    if rustix::io::retry_on_intr(receive)?.bytes == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next().map(TcpStream::from),
        _ => None,
    }))
}

pub fn report_dialled(link: &UnixStream) {
    // It fails only if the node has been told already, or has gone.
    let _ = net::send(link, &[0], AT_ONCE);
}

pub fn was_dialled(link: &UnixStream) -> bool {
    let flags = RecvFlags::DONTWAIT | RecvFlags::PEEK;
    net::recv(link, &mut [0], flags).is_ok_and(|(count, _)| count > 0)
}
