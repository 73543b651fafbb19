//! How a machine joins a universe, before its link to the host is open.
//!
//! 1. The host sends its [`Terms`].
//! 2. The machine answers with its [`Profile`], unless its image does not match.
//! 3. The host sends the [`Muster`] of all machines.
//! 4. The machine starts its arrays, links itself to the others, and answers with its [`Abilities`].
//! 5. The host says that all are ready. Until then a failure is no loss, and ends nothing else.

use std::io::{self, ErrorKind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use codelet_core::kernel::{Function, Image, Service};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::atlas::birth;
use super::mesh::{Link, Wire};
use super::{Abilities, Abroad, Atlas, HOST, Machine, Mesh, Profile};
use crate::array::{has_heartbeats, identify, mismatch};
use crate::description::signature;
use crate::net::Contact;
use crate::placement::Settings;
use crate::universe::Parts;
use crate::{Error, Placement, Universe};

/// Of all that machines say to each other after their first word.
const VERSION: u32 = 1;
/// A machine may have firmware to build first.
pub const PATIENCE: Duration = Duration::from_secs(600);
const LONGEST: usize = 64 << 20;

/// A wire on which the two ends take turns, and wait.
pub struct Parley {
    wire: Box<dyn Wire>,
    read: Vec<u8>,
}

impl Parley {
    pub fn new(wire: Box<dyn Wire>) -> Self {
        Self { wire, read: Vec::new() }
    }

    pub fn say(&mut self, message: &impl Serialize) -> io::Result<()> {
        let body = postcard::to_vec(message).map_err(io::Error::other)?;
        let head = [VERSION, body.len() as u32].map(u32::to_le_bytes);
        self.wire.send(&[head.as_flattened(), &body].concat())?;
        let deadline = Instant::now() + PATIENCE;
        while !self.wire.flush()? {
            self.pause(PollFlags::OUT, deadline)?;
        }
        Ok(())
    }

    pub fn hear<T: DeserializeOwned>(&mut self, patience: Duration) -> io::Result<T> {
        let deadline = Instant::now() + patience;
        self.fill(8, deadline)?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| self.read[at + byte]));
        let (version, end) = (word(0), 8 + word(4) as usize);
        if version != VERSION || end > LONGEST {
            return Err(io::Error::other(format!(
                "it speaks protocol {version}, and this {VERSION}"
            )));
        }
        self.fill(end, deadline)?;
        let message = postcard::from_bytes(&self.read[8..end]).map_err(io::Error::other);
        self.read.drain(..end);
        message
    }

    fn fill(&mut self, size: usize, deadline: Instant) -> io::Result<()> {
        while self.read.len() < size {
            let (before, Self { wire, read }) = (self.read.len(), &mut *self);
            let outcome = wire.receive(&mut |bytes| (read.extend_from_slice(bytes), Ok(())).1);
            // A refusal comes just before the other end hangs up.
            if self.read.len() == before && !outcome? {
                self.pause(PollFlags::IN, deadline)?;
            }
        }
        Ok(())
    }

    fn pause(&self, flags: PollFlags, deadline: Instant) -> io::Result<()> {
        let left = deadline.checked_duration_since(Instant::now());
        let left = left.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it does not answer"))?;
        match self.wire.socket() {
            // After a signal the caller looks, and waits again.
            Some(socket) => {
                _ = poll(&mut [PollFd::new(&socket, flags)], Timespec::try_from(left).ok().as_ref())
            }
            None => std::thread::sleep(Duration::from_millis(1)),
        }
        Ok(())
    }

    /// Gives the wire to a link. `epoch` counts how often either machine has come back.
    pub fn open(self, link: &Arc<Link>, epoch: u32) {
        link.attach(self.wire, &self.read, epoch);
    }
}

/// What the host tells a machine first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub machine: Machine,
    pub name: Arc<str>,
    /// Its units, unless a node has granted it some. Empty for one thread to each core.
    pub placement: String,
    pub settings: Settings,
    pub silence: Duration,
    pub is_lab: bool,
    /// Which of a binary's images is meant.
    pub identity: u64,
    /// The host's image: each function's fingerprint and name, and whether it is a kernel.
    pub functions: Vec<(u64, String, bool)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Muster {
    pub atlas: Atlas,
    /// How to reach each machine that has a node and is not lost, and how often it has come back.
    pub contacts: Vec<(Option<Contact>, u32)>,
}

/// Why a machine does not join.
#[derive(Serialize, Deserialize)]
enum Refusal {
    /// Its image lacks the function with this name and fingerprint, and may have another signature.
    Mismatch(String, u64, Option<String>),
    BadInput(String),
    Failure(String),
}

impl From<&Error> for Refusal {
    fn from(error: &Error) -> Self {
        if error.is_bad_input() {
            Self::BadInput(error.to_string())
        } else {
            Self::Failure(error.to_string())
        }
    }
}

impl Terms {
    /// Those of the host itself.
    pub fn new(image: &Image, placement: &Placement, silence: Duration, is_lab: bool) -> Self {
        let entry = |function: &Function| {
            let is_kernel = matches!(function.service, Service::Kernel(_));
            (function.fingerprint, function.name.into(), is_kernel)
        };
        Self {
            machine: HOST,
            name: "host".into(),
            placement: String::new(),
            settings: placement.settings(),
            silence: if has_heartbeats() { silence } else { Duration::from_hours(24 * 365) },
            is_lab,
            identity: identify(image),
            functions: image.functions.iter().map(entry).collect(),
        }
    }

    /// An image may leave kernels out, and is then not given those.
    fn check(&self, image: &Image) -> Result<(), Refusal> {
        let is_the_hosts = |own: &Function| self.functions.iter().any(|it| it.0 == own.fingerprint);
        for (fingerprint, name, is_kernel) in &self.functions {
            let namesake =
                image.functions.iter().find(|own| own.name == name && !is_the_hosts(own));
            if image.index_of(*fingerprint).is_none() && (!is_kernel || namesake.is_some()) {
                let own = namesake.and_then(|own| signature(own.fingerprint, &[], None));
                return Err(Refusal::Mismatch(name.clone(), *fingerprint, own));
            }
        }
        Ok(())
    }

    fn abroad(&self, Muster { atlas, contacts }: Muster) -> Result<Arc<Abroad>, Error> {
        let epoch = |machine: Machine| contacts.get(usize::from(machine)).map_or(0, |it| it.1);
        let births = atlas.homes().map(|machine| birth(epoch(machine))).collect();
        let names = Vec::from_iter(atlas.machines.iter().map(|machine| machine.name.clone()));
        Ok(Arc::new(Abroad {
            mesh: Arc::new(Mesh::new(self.machine, &names)?),
            atlas,
            births,
            functions: self.functions.iter().map(|function| function.0).collect(),
            abilities: OnceLock::new(),
            silence: self.silence,
            is_lab: self.is_lab,
            cache: self.settings.cache,
            has_lost: false.into(),
            on_loss: OnceLock::new(),
        }))
    }
}

/// The host's end of a machine that is joining.
pub struct Recruit {
    pub terms: Terms,
    pub parley: Parley,
}

impl Recruit {
    pub fn new(mut parley: Parley, terms: Terms) -> Result<Self, Error> {
        parley.say(&terms).map_err(|cause| Error::System(format!("{}: {cause}", terms.name)))?;
        Ok(Self { terms, parley })
    }

    pub fn tell(&mut self, muster: &Muster) -> Result<(), Error> {
        self.parley.say(muster).map_err(|cause| self.blame(Refusal::Failure(cause.to_string())))
    }

    pub fn hear<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let answer: io::Result<Result<T, Refusal>> = self.parley.hear(PATIENCE);
        answer
            .unwrap_or_else(|cause| Err(Refusal::Failure(cause.to_string())))
            .map_err(|it| self.blame(it))
    }

    /// Lets it start. Its envoy is running, so its silence counts from now on.
    pub fn release(mut self, link: &Arc<Link>, epoch: u32) {
        // If that fails, so does the link.
        let _ = self.parley.say(&());
        link.has_spoken.store(true, Relaxed);
        self.parley.open(link, epoch);
    }

    fn blame(&self, refusal: Refusal) -> Error {
        let machine = &self.terms.name;
        match refusal {
            Refusal::Mismatch(name, fingerprint, theirs) => {
                Error::Placement(format!("{machine}: {}", mismatch(&name, fingerprint, theirs)))
            }
            Refusal::BadInput(cause) => Error::Placement(format!("{machine}: {cause}")),
            Refusal::Failure(cause) => Error::System(format!("{machine}: {cause}")),
        }
    }
}

/// Starts the host's part of a universe, with the machines that have been sent their terms.
pub fn lead(
    parts: Parts,
    terms: &Terms,
    mut recruits: Vec<Recruit>,
    contacts: Vec<(Option<Contact>, u32)>,
) -> Result<Universe, Error> {
    let others = recruits.iter_mut().map(Recruit::hear);
    let machines = [Ok(parts.profile(terms.name.clone()))].into_iter().chain(others);
    let muster = Muster { atlas: Atlas::new(machines.collect::<Result<_, _>>()?)?, contacts };
    recruits.iter_mut().try_for_each(|recruit| recruit.tell(&muster))?;
    let abroad = terms.abroad(muster)?;
    let universe = Universe::assemble(parts, Some(abroad.clone()))?;
    let mut abilities = vec![universe.runtime.abilities(&abroad.functions)];
    for recruit in &mut recruits {
        abilities.push(recruit.hear()?);
    }
    abroad.abilities.get_or_init(|| abilities);
    for recruit in recruits {
        let link = abroad.mesh.link(recruit.terms.machine);
        recruit.release(&link, 0);
    }
    Ok(universe)
}

/// Joins a universe as another machine, and serves until that closes or its host is lost. `connect`
/// links it to the machines other than the host. An error at the start goes to the host.
pub fn follow(
    image: &'static Image,
    (mut host, terms): (Parley, Terms),
    placement: Result<Placement, Error>,
    connect: impl FnOnce(&Arc<Mesh>, &Muster) -> Result<(), Error>,
) -> io::Result<Option<Universe>> {
    let load = |it: Placement| Parts::load(image, it.on_machine(&terms.name, terms.settings));
    let parts =
        terms.check(image).and_then(|()| placement.and_then(load).map_err(|it| (&it).into()));
    let profile: Result<Profile, _> = parts.as_ref().map(|parts| parts.profile(terms.name.clone()));
    host.say(&profile)?;
    let Ok(parts) = parts else { return Ok(None) };
    let muster: Muster = host.hear(PATIENCE)?;
    let started = terms.abroad(muster.clone()).and_then(|abroad| {
        connect(&abroad.mesh, &muster)?;
        Ok((Universe::assemble(parts, Some(abroad.clone()))?, abroad))
    });
    let abilities: Result<Abilities, _> =
        started.as_ref().map(|(universe, abroad)| universe.runtime.abilities(&abroad.functions));
    host.say(&abilities.map_err(Refusal::from))?;
    let Ok((mut universe, abroad)) = started else { return Ok(None) };
    host.hear::<()>(PATIENCE)?;
    let link = abroad.mesh.link(HOST);
    link.has_spoken.store(true, Relaxed);
    host.open(&link, 0);
    universe.await_envoy();
    Ok(Some(universe))
}
