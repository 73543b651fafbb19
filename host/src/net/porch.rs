//! Where a connection stays until it has shown the key.
//!
//! Each stranger has a thread, a deadline and an allowance of bytes, so it holds up no other. Their
//! number is bounded: a newcomer to a full porch takes the place of whoever has been there longest,
//! once that one has had time for a handshake. So a crowd of silent ones cannot keep a client out.

use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::wire::Bounded;
use crate::log::{Level, log};

pub const MOST_STRANGERS: usize = 128;
/// How long a stranger may stay.
pub const STAY: Duration = Duration::from_secs(3);
/// How long it may stay when others are waiting.
const GRACE: Duration = Duration::from_millis(250);

struct Stranger {
    socket: Arc<TcpStream>,
    since: Instant,
    is_evicted: bool,
}

#[derive(Default)]
pub struct Porch {
    /// In the order that they came.
    strangers: Mutex<VecDeque<Stranger>>,
    has_room: Condvar,
}

impl Porch {
    /// On a new thread, has `vet` talk to a stranger and, if that succeeds, gives it to `welcome`.
    /// One thread at a time calls this, and waits in it while the porch is full.
    pub fn admit<T>(
        self: &Arc<Self>,
        socket: TcpStream,
        vet: impl FnOnce(&mut Bounded<'_>) -> io::Result<T> + Send + 'static,
        welcome: impl FnOnce(TcpStream, T) + Send + 'static,
    ) {
        let (porch, socket) = (self.clone(), Arc::new(socket));
        let since = self.enter(socket.clone());
        let id = Arc::as_ptr(&socket).addr();
        let visit = move || {
            let peer = socket.peer_addr().map_or("a caller".into(), |peer| peer.to_string());
            let outcome = vet(&mut Bounded::new(&socket, since + STAY));
            match (porch.leave(id), outcome) {
                (true, Ok(proof)) => {
                    welcome(Arc::into_inner(socket).expect("the porch has let go"), proof);
                }
                (true, Err(cause)) => {
                    log(Level::Debug, None, format_args!("dropped {peer}: {cause}"));
                }
                (false, _) => log(Level::Debug, None, format_args!("dropped {peer} for room")),
            }
        };
        if thread::Builder::new().name("node".into()).spawn(visit).is_err() {
            self.leave(id);
        }
    }

    fn enter(&self, socket: Arc<TcpStream>) -> Instant {
        let mut strangers = self.strangers.lock().unwrap();
        while strangers.len() >= MOST_STRANGERS {
            let oldest = &mut strangers[0];
            let wait = GRACE.checked_sub(oldest.since.elapsed()).unwrap_or_else(|| {
                oldest.evict();
                GRACE
            });
            strangers = self.has_room.wait_timeout(strangers, wait).unwrap().0;
        }
        let since = Instant::now();
        strangers.push_back(Stranger { socket, since, is_evicted: false });
        since
    }

    /// Returns whether its socket is still whole.
    fn leave(&self, id: usize) -> bool {
        let mut strangers = self.strangers.lock().unwrap();
        let place = strangers.iter().position(|other| Arc::as_ptr(&other.socket).addr() == id);
        self.has_room.notify_one();
        place.and_then(|place| strangers.remove(place)).is_some_and(|it| !it.is_evicted)
    }

    pub fn evict_all(&self) {
        self.strangers.lock().unwrap().iter_mut().for_each(Stranger::evict);
    }
}

impl Stranger {
    fn evict(&mut self) {
        self.is_evicted = true;
        // It fails only if the other end has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
