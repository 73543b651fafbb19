//! A runtime's side of its node.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use codelet_core::kernel::Image;

use super::named::{self, Orders, VARIABLE, Welcome};
use super::porch::Porch;
use super::wire::{self, SessionId, VERSION};
use super::{Key, Secured, Wanted};
use crate::Universe;

static IMAGES: Mutex<Vec<&'static Image>> = Mutex::new(Vec::new());

impl Universe {
    /// Notes that this binary has an image. `codelet::image!` does so before any of them serves.
    #[doc(hidden)]
    pub fn enrol(image: &'static Image) {
        IMAGES.lock().unwrap().push(image);
    }
}

#[cfg(feature = "mpi")]
pub(crate) fn enrolled() -> Vec<&'static Image> {
    IMAGES.lock().unwrap().clone()
}

/// Whether no other image in this binary is more like the one that is wanted.
fn is_closest(image: &Image, wanted: &Wanted) -> bool {
    let likeness = |image: &Image| {
        let own = Wanted::of(image);
        (own.identity == wanted.identity, own.package == wanted.package)
    };
    IMAGES.lock().unwrap().iter().all(|other| likeness(other) <= likeness(image))
}

/// Where the connections to a runtime arrive. Their handshakes are done in the background.
pub struct Lobby {
    key: Key,
    name: String,
    placement: String,
    link: Arc<UnixStream>,
    /// `None` once the node has gone.
    arrivals: Mutex<Receiver<Option<Secured>>>,
}

impl Lobby {
    /// Joins the node that started this process, if one did and `image` is the one to serve.
    ///
    /// One of a binary's images always is, so that a node never runs a program's `main`. It may
    /// differ from the host's, and comparing them is left to the link.
    ///
    /// # Safety
    /// The process has one thread. After `Some`, it has more.
    pub unsafe fn from_env(image: &Image) -> Option<io::Result<Self>> {
        let orders = serde_json::from_str::<Orders>(&env::var(VARIABLE).ok()?);
        let Some(orders) = orders.ok().filter(|orders| orders.version == VERSION) else {
            return Some(Err(io::Error::other("the node is another version")));
        };
        is_closest(image, &orders.wanted).then(|| {
            // SAFETY: there is no other thread.
            unsafe { env::remove_var(VARIABLE) };
            Self::join(&orders)
        })
    }

    fn join(orders: &Orders) -> io::Result<Self> {
        let mut link = orders.socket.connect()?;
        wire::send(&mut link, &orders.session)?;
        let Welcome { secret, name, placement } = wire::receive(&mut link)?;
        let (key, link) = (Key::from_secret(secret), Arc::new(link));
        let (arrive, arrivals) = mpsc::channel();
        let usher = Usher { key: key.clone(), session: orders.session, link: link.clone(), arrive };
        thread::Builder::new().name("lobby".into()).spawn(|| usher.serve())?;
        Ok(Self { key, name, placement, link, arrivals: Mutex::new(arrivals) })
    }

    /// The key, for dialling other runtimes.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// What the host calls this node.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The units that this runtime may use.
    pub fn placement(&self) -> &str {
        &self.placement
    }

    /// The next connection, or `None` if the time passes first. It fails once the node has gone.
    pub fn accept(&self, timeout: Duration) -> io::Result<Option<Secured>> {
        match self.arrivals.lock().unwrap().recv_timeout(timeout) {
            Ok(Some(secured)) => Ok(Some(secured)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            _ => Err(io::Error::new(ErrorKind::ConnectionAborted, "the node has gone")),
        }
    }
}

impl Drop for Lobby {
    fn drop(&mut self) {
        // This ends the usher. It fails only if the node has gone, which does too.
        let _ = self.link.shutdown(Shutdown::Both);
    }
}

struct Usher {
    key: Key,
    session: SessionId,
    link: Arc<UnixStream>,
    arrive: Sender<Option<Secured>>,
}

impl Usher {
    fn serve(self) {
        let (usher, porch) = (Arc::new(self), Arc::new(Porch::default()));
        while let Ok(caller) = named::take(&usher.link) {
            let Some(caller) = caller else { continue };
            let (vetter, usher) = (usher.clone(), usher.clone());
            porch.admit(
                caller,
                move |caller| vetter.key.credentials.accept(vetter.session, caller),
                move |caller, tls| {
                    named::report_dialled(&usher.link);
                    if let Ok(secured) = Secured::new(caller, tls.into()) {
                        // With no lobby left, the caller is hung up on.
                        let _ = usher.arrive.send(Some(secured));
                    }
                },
            );
        }
        porch.evict_all();
        let _ = usher.arrive.send(None);
    }
}
