//! A loopback TCP proxy that stands for a bad network, with no need of privileges.
//!
//! Each direction of a connection has a thread that reads and stamps what comes, and one that
//! writes it when it is due. So much can be on its way at once, as on a long wire.

#![cfg_attr(target_os = "none", no_std)]
#![cfg(not(target_os = "none"))]
#![warn(missing_docs)]

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;
use std::time::{Duration, Instant};

const CHUNK: usize = 16 << 10;
/// How many bytes may be on their way in one direction.
const WINDOW: usize = 256 << 10;

/// Passes the connections to its own address on to another. Dropping it cuts them.
pub struct Proxy {
    address: SocketAddr,
    wire: Arc<Wire>,
}

#[derive(Default)]
struct Wire {
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default, PartialEq)]
enum Condition {
    #[default]
    Whole,
    Blackholed,
    Cut,
    Dropped,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// From a caller.
    Out {
        recording: Option<usize>,
    },
    Back,
}

#[derive(Default)]
struct State {
    target: Option<SocketAddr>,
    condition: Condition,
    delay: Duration,
    /// How many more bytes may pass from callers, if that is limited.
    ration: Option<usize>,
    sockets: Vec<Weak<TcpStream>>,
    /// What each caller has sent, if that is being kept.
    recordings: Option<Vec<Vec<u8>>>,
}

impl Proxy {
    /// Listens on a free loopback port.
    ///
    /// # Panics
    /// If `target` is not on loopback.
    pub fn to(target: SocketAddr) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        // The kernel would otherwise let mebibytes gather here.
        socket2::SockRef::from(&listener).set_recv_buffer_size(WINDOW / 4)?;
        let proxy = Self { address: listener.local_addr()?, wire: Arc::default() };
        proxy.redirect(target);
        let wire = proxy.wire.clone();
        thread::spawn(move || {
            let is_kept = |_: &_| wire.state().condition != Condition::Dropped;
            for caller in listener.incoming().take_while(is_kept).flatten() {
                let wire = wire.clone();
                thread::spawn(move || wire.join(caller));
            }
        });
        Ok(proxy)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Passes new connections to another address, which must be on loopback too.
    pub fn redirect(&self, target: SocketAddr) {
        assert!(target.ip().is_loopback(), "{target} is not on loopback");
        self.wire.state().target = Some(target);
    }

    /// Has every byte take this long, in each direction.
    pub fn set_delay(&self, delay: Duration) {
        self.wire.state().delay = delay;
    }

    /// Passes only about so many more bytes from callers, and then holds the rest back. It stands
    /// for a slow link, but does not depend on the clock.
    pub fn set_ration(&self, bytes: Option<usize>) {
        self.wire.state().ration = bytes;
        self.wire.has_changed.notify_all();
    }

    /// Whether the ration has been used up.
    pub fn is_spent(&self) -> bool {
        self.wire.state().ration == Some(0)
    }

    /// Passes nothing, not even a hang-up, and tells no one. As with lost packets, what was sent
    /// meanwhile arrives when it is restored.
    pub fn blackhole(&self) {
        self.wire.change(Condition::Blackholed);
    }

    /// Hangs up on both ends of every connection, and on new callers until it is restored.
    pub fn cut(&self) {
        self.wire.change(Condition::Cut);
    }

    /// Ends a blackhole or a cut.
    pub fn restore(&self) {
        self.wire.change(Condition::Whole);
    }

    /// Keeps what callers send on connections made from now on.
    pub fn record(&self) {
        self.wire.state().recordings.get_or_insert_default();
    }

    /// What each of those callers has sent, in the order that they came.
    pub fn recordings(&self) -> Vec<Vec<u8>> {
        self.wire.state().recordings.clone().unwrap_or_default()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.wire.change(Condition::Dropped);
        // This wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

impl Wire {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn change(&self, condition: Condition) {
        let mut state = self.state();
        if matches!(condition, Condition::Cut | Condition::Dropped) {
            let sockets = state.sockets.drain(..).filter_map(|socket| socket.upgrade());
            sockets.for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        }
        state.condition = condition;
        self.has_changed.notify_all();
    }

    /// Waits out a blackhole and, for a caller's bytes, a spent ration. Fails if the wire is cut.
    fn when_open(&self, is_rationed: bool) -> io::Result<MutexGuard<'_, State>> {
        let is_held = |state: &mut State| match state.condition {
            Condition::Whole => is_rationed && state.ration == Some(0),
            Condition::Blackholed => true,
            Condition::Cut | Condition::Dropped => false,
        };
        let state = self.has_changed.wait_while(self.state(), is_held).unwrap();
        if state.condition == Condition::Whole { Ok(state) } else { Err(io::Error::other("cut")) }
    }

    fn join(&self, caller: TcpStream) -> io::Result<()> {
        let mut state = self.when_open(false)?;
        let target = state.target.expect("it was given one before it accepted");
        let ends = [caller, TcpStream::connect(target)?].map(Arc::new);
        state.sockets.extend(ends.iter().map(Arc::downgrade));
        let recording = state.recordings.as_mut().map(|recordings| {
            recordings.push(Vec::new());
            recordings.len() - 1
        });
        drop(state);
        let [caller, target] = &ends;
        ends.iter().try_for_each(|end| end.set_nodelay(true))?;
        thread::scope(|scope| {
            scope.spawn(|| self.carry(target, caller, Way::Back));
            self.carry(caller, target, Way::Out { recording });
        });
        Ok(())
    }

    fn carry(&self, mut from: &TcpStream, to: &TcpStream, way: Way) {
        let ((send, chunks), (acknowledge, delivered)) = (mpsc::channel(), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(move || {
                let (mut buffer, mut under_way) = ([0; CHUNK], 0);
                while let Ok(count @ 1..) = from.read(&mut buffer) {
                    let due = Instant::now() + self.state().delay;
                    send.send((due, buffer[..count].to_vec())).ok()?;
                    under_way += count;
                    while under_way > WINDOW {
                        under_way -= delivered.recv().ok()?;
                    }
                }
                Some(())
            });
            let chunks = chunks.into_iter().inspect(move |(_, chunk): &(_, Vec<u8>)| {
                let _ = acknowledge.send(chunk.len());
            });
            match self.deliver(chunks, to, way) {
                Ok(()) => _ = to.shutdown(Shutdown::Write),
                Err(_) => [from, to].iter().for_each(|end| _ = end.shutdown(Shutdown::Both)),
            }
        });
    }

    fn deliver(
        &self,
        chunks: impl Iterator<Item = (Instant, Vec<u8>)>,
        mut to: &TcpStream,
        way: Way,
    ) -> io::Result<()> {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let mut state = self.when_open(way != Way::Back)?;
            if let Way::Out { recording } = way {
                state.ration = state.ration.map(|bytes| bytes.saturating_sub(chunk.len()));
                let kept = recording.zip(state.recordings.as_mut());
                kept.into_iter().for_each(|(index, all)| all[index].extend(&chunk));
            }
            drop(state);
            to.write_all(&chunk)?;
        }
        self.when_open(false).map(drop)
    }
}
