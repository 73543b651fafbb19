//! The socket at which a universe answers `codelet status`.
//!
//! Its name is abstract, so nothing is left however the program ends. Such a socket has no mode, so
//! each end makes sure that the other is the same user. The universe reads nothing from it.

use std::collections::BTreeSet;
use std::io::{self, PipeWriter, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, process};

use codelet_objects::Directory;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Uid, geteuid};

use crate::log::{Level, log};
use crate::runtime::Runtime;
use crate::{Snapshot, Universe, clock};

/// The process id and a time follow.
const PREFIX: &str = "codelet-status-";

/// How long either end waits for the other.
const PATIENCE: Duration = Duration::from_secs(3);

const LONGEST_ANSWER: u64 = 64 << 20;

/// A thread that sleeps until it is asked. Dropping this stops it.
pub struct Listener(Option<(PipeWriter, JoinHandle<()>)>);

impl Listener {
    /// A universe works without one, as it must where sockets are forbidden.
    pub fn open(runtime: &Arc<Runtime>, directory: &Directory) -> Option<Self> {
        let (runtime, directory) = (runtime.clone(), directory.clone());
        let name = format!("{PREFIX}{}-{}", process::id(), clock::now());
        let listener =
            Self::open_as(&name, geteuid(), move || Snapshot::take(&runtime, &directory));
        let tell =
            |cause| log(Level::Debug, None, format_args!("`codelet status` is shut out: {cause}"));
        listener.map_err(tell).ok()
    }

    fn open_as(
        name: &str,
        user: Uid,
        snapshot: impl Fn() -> Snapshot + Send + 'static,
    ) -> io::Result<Self> {
        let socket = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        let (stopped, running) = io::pipe()?;
        let serve = move || {
            let mut files =
                [PollFd::new(&stopped, PollFlags::IN), PollFd::new(&socket, PollFlags::IN)];
            while rustix::io::retry_on_intr(|| poll(&mut files, None)).is_ok()
                && files[0].revents().is_empty()
            {
                match socket.accept() {
                    // A caller that has gone wants no answer.
                    Ok((caller, _)) => _ = answer(&caller, user, &snapshot),
                    // The process has too many files open, for now.
                    Err(_) => thread::sleep(Duration::from_millis(100)),
                }
            }
        };
        Ok(Self(Some((running, thread::Builder::new().name("status".into()).spawn(serve)?))))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let Some((mut running, thread)) = self.0.take() else { return };
        // A child that has been forked may have the pipe too, so closing it would not do.
        if !thread.is_finished() && running.write_all(&[0]).is_ok() {
            let _ = thread.join();
        }
    }
}

fn answer(caller: &UnixStream, user: Uid, snapshot: impl Fn() -> Snapshot) -> io::Result<()> {
    if socket_peercred(caller)?.uid == user {
        caller.set_write_timeout(Some(PATIENCE))?;
        let text = serde_json::to_vec(&snapshot())?;
        let mut rest = &text[..];
        while !rest.is_empty() {
            rest = &rest
                [rustix::io::retry_on_intr(|| net::send(caller, rest, SendFlags::NOSIGNAL))?..];
        }
    }
    Ok(())
}

impl Universe {
    /// Asks each of this user's universes, or those of one process. Gives each one's process id too.
    #[doc(hidden)]
    pub fn ask_all(process: Option<u32>) -> io::Result<Vec<(u32, io::Result<Snapshot>)>> {
        let prefix = process.map_or(PREFIX.into(), |process| format!("{PREFIX}{process}-"));
        let sockets = fs::read("/proc/net/unix")?;
        let sockets = String::from_utf8_lossy(&sockets);
        let names = sockets.lines().filter_map(|line| Some(line.split_once(" @")?.1));
        let names = BTreeSet::from_iter(names.filter(|name| name.starts_with(&prefix)));
        Ok(names.into_iter().filter_map(|name| ask(name, geteuid())).collect())
    }
}

/// `None` if it has ended, or is another user's.
fn ask(name: &str, user: Uid) -> Option<(u32, io::Result<Snapshot>)> {
    // Otherwise anyone's socket with a full queue would keep this waiting.
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?).ok()?;
    socket_peercred(&socket).ok().filter(|peer| peer.uid == user)?;
    let process = name.strip_prefix(PREFIX)?.split('-').next()?.parse().ok()?;

    let (socket, mut text) = (UnixStream::from(socket), Vec::new());
    socket.set_nonblocking(false).and_then(|()| socket.set_read_timeout(Some(PATIENCE))).ok()?;
    let snapshot = match socket.take(LONGEST_ANSWER).read_to_end(&mut text) {
        Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::other(format!("it said nothing for {PATIENCE:?}: is it stopped?")))
        }
        Ok(0) | Err(_) => return None,
        Ok(_) => serde_json::from_slice(&text)
            .map_err(|_| io::Error::other("it was built with another version of codelet")),
    };
    Some((process, snapshot))
}

#[test]
fn each_end_ignores_another_user() {
    let (own, other) = (geteuid(), Uid::from_raw(geteuid().as_raw() + 1));
    for (index, (server, client)) in
        [(own, own), (other, own), (own, other)].into_iter().enumerate()
    {
        let name = format!("{PREFIX}{}-test{index}", process::id());
        let listener = Listener::open_as(&name, server, Snapshot::default).unwrap();
        let answer = ask(&name, client).map(|(process, snapshot)| (process, snapshot.unwrap()));
        assert_eq!(answer, (server == client).then(|| (process::id(), Snapshot::default())));
        drop(listener);
        assert!(ask(&name, own).is_none());
    }
}
