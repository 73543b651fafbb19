//! The machines of a machine file: starting a runtime on each node, and again after a loss.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use codelet_core::kernel::Image;

use super::mesh::Tls;
use super::parley::{self, Muster, PATIENCE, Parley, Recruit, Terms};
use super::{Abilities, Abroad, HOST, Machine, Mesh, Profile};
use crate::log::{self, Level, log};
use crate::net::{self, Contact, Key, Lobby, Machines, Wanted};
use crate::runtime::{Runtime, lock};
use crate::universe::Parts;
use crate::{Error, Universe};

/// How long one attempt to get a lost node back lasts, and the pause after a refusal.
const ATTEMPT: Duration = Duration::from_secs(1);

/// What it takes to start a runtime on any node.
struct Lab {
    machines: Machines,
    key: Key,
    wanted: Wanted,
    terms: Terms,
}

impl Lab {
    fn call(&self, machine: Machine, lost: Option<&Contact>) -> Result<(Recruit, Contact), Error> {
        let (Self { key, wanted, .. }, node) =
            (self, &self.machines.nodes[usize::from(machine) - 1]);
        let launched = match lost {
            None => net::launch(node, key, wanted, Instant::now() + self.machines.start_timeout),
            Some(lost) => net::relaunch(
                lost,
                node,
                key,
                wanted,
                Instant::now() + ATTEMPT + self.terms.silence,
            ),
        };
        let contact = launched?.contact;
        let parley = dial(&contact, key, &node.name, self.machines.start_timeout)?;
        let terms = Terms { machine, name: node.name.as_str().into(), ..self.terms.clone() };
        Ok((Recruit::new(parley, terms)?, contact))
    }
}

fn dial(contact: &Contact, key: &Key, name: &str, patience: Duration) -> Result<Parley, Error> {
    let wire = net::dial(contact, key, Instant::now() + patience).and_then(Tls::open);
    let refusal =
        |cause| Error::System(format!("cannot reach {name} at {}: {cause}", contact.address));
    wire.map(Parley::new).map_err(refusal)
}

/// Starts a universe with a runtime on every node.
pub fn call_nodes(parts: Parts, machines: &Machines) -> Result<Universe, Error> {
    let terms = Terms::new(parts.image, &parts.placement, machines.silence_timeout, true);
    let (key, wanted) = (Key::read(&machines.key)?, Wanted::of(parts.image));
    let lab = Lab { machines: machines.clone(), key, wanted, terms };
    // A node ends a runtime that is not dialled soon, so none may wait for a late one.
    let called: Result<Vec<_>, _> = thread::scope(|scope| {
        let (lab, machines) = (&lab, 1..=machines.nodes.len() as Machine);
        let calls = Vec::from_iter(machines.map(|it| scope.spawn(move || lab.call(it, None))));
        calls.into_iter().map(|call| call.join().expect("a call does not panic")).collect()
    });
    let (recruits, contacts): (_, Vec<_>) = called?.into_iter().unzip();
    let contacts =
        Vec::from_iter([None].into_iter().chain(contacts.into_iter().map(Some)).map(|it| (it, 0)));
    let universe = parley::lead(parts, &lab.terms, recruits, contacts.clone())?;

    let (runtime, contacts) = (Arc::downgrade(&universe.runtime), Mutex::new(contacts));
    let recall = Arc::new(Recall { lab, runtime, contacts });
    universe.runtime.abroad().on_loss.get_or_init(|| {
        Box::new(move |machine| {
            let recall = recall.clone();
            // With no thread to spare, the node stays lost.
            drop(
                thread::Builder::new().name("rejoin".into()).spawn(move || recall.persist(machine)),
            );
        })
    });
    Ok(universe)
}

/// Gets lost nodes back.
struct Recall {
    lab: Lab,
    runtime: Weak<Runtime>,
    /// Locked while one joins, so that each is told of all that have.
    contacts: Mutex<Vec<(Option<Contact>, u32)>>,
}

impl Recall {
    fn abroad(&self) -> Option<Arc<Abroad>> {
        self.runtime.upgrade().filter(|runtime| !runtime.is_closing()).map(|it| it.abroad().clone())
    }

    fn persist(&self, machine: Machine) {
        let Some(mut lost) = lock(&self.contacts)[usize::from(machine)].0.take() else { return };
        let mut last_refusal = None;
        while self.abroad().is_some() {
            let outcome = self.lab.call(machine, Some(&lost)).and_then(|(recruit, contact)| {
                lost = contact.clone();
                self.admit(recruit, contact)
            });
            match outcome {
                Ok(()) => return,
                Err(Error::Placement(cause)) if last_refusal.as_ref() != Some(&cause) => {
                    log(Level::Warn, None, format_args!("a node cannot join again: {cause}"));
                    last_refusal = Some(cause);
                }
                Err(_) => {}
            }
            thread::sleep(ATTEMPT / 10);
        }
    }

    fn admit(&self, mut recruit: Recruit, contact: Contact) -> Result<(), Error> {
        let (profile, machine): (Profile, _) = (recruit.hear()?, recruit.terms.machine);
        let Some(abroad) = self.abroad() else { return Ok(()) };
        let before = &abroad.atlas.machines[usize::from(machine)];
        if (&profile.planes, profile.queue) != (&before.planes, before.queue) {
            return Err(Error::Placement(format!("{} no longer has the same units", profile.name)));
        }
        let contacts = &mut *lock(&self.contacts);
        let epoch = 1 + contacts.iter().map(|contact| contact.1).max().unwrap_or(0);
        contacts[usize::from(machine)].1 = epoch;
        recruit.tell(&Muster { atlas: abroad.atlas.clone(), contacts: contacts.clone() })?;
        recruit.hear::<Abilities>()?;
        contacts[usize::from(machine)].0 = Some(contact);
        recruit.release(&abroad.mesh.renew(machine, epoch), epoch);
        Ok(())
    }
}

/// What a runtime that a node has started does instead of `main`.
pub fn serve_node(image: &'static Image, lobby: io::Result<Lobby>) -> ! {
    let outcome = lobby.and_then(|lobby| {
        log::speak_as(lobby.name().into());
        let host = lobby.accept(PATIENCE)?.ok_or(io::ErrorKind::TimedOut)?;
        let mut host = Parley::new(Tls::open(host)?);
        let (terms, placement) = (host.hear(PATIENCE)?, lobby.placement().parse());
        parley::follow(image, (host, terms), placement, |mesh, muster| connect(lobby, mesh, muster))
    });
    if let Err(cause) = &outcome {
        log(Level::Error, None, format_args!("cannot join the universe: {cause}"));
    }
    // Its threads may be deep in tasks that no one wants, and its arrays end with it.
    let has_lost_host =
        |it: Universe| std::mem::ManuallyDrop::new(it).runtime.abroad().has_lost.load(Relaxed);
    std::process::exit(outcome.ok().flatten().is_none_or(has_lost_host).into())
}

/// Of any two runtimes, the one that came later or has the higher number dials. The first to be
/// dialled dials no one, so none waits for ever.
fn connect(lobby: Lobby, mesh: &Arc<Mesh>, muster: &Muster) -> Result<(), Error> {
    const DIALLING: Duration = Duration::from_secs(10);
    let (own, epoch) = (mesh.own, muster.contacts[usize::from(mesh.own)].1);
    let others = muster.contacts.iter().zip(0..).filter(|&(_, peer)| peer != HOST && peer != own);
    for ((contact, their_epoch), peer) in others.filter(|&(_, peer)| epoch > 0 || peer < own) {
        let link = mesh.link(peer);
        let Some(contact) = contact else {
            link.cut("it was lost before this machine came back".into());
            continue;
        };
        let mut parley = dial(contact, lobby.key(), &link.name, DIALLING)?;
        parley
            .say(&(own, epoch))
            .and_then(|()| parley.hear::<()>(PATIENCE))
            .map_err(|cause| Error::System(format!("{}: {cause}", link.name)))?;
        parley.open(&link, *their_epoch);
    }
    let (mesh, machines) = (mesh.clone(), muster.contacts.len());
    let accept = move || {
        while let Ok(caller) = lobby.accept(PATIENCE) {
            let Some(Ok(mut parley)) = caller.map(|it| Tls::open(it).map(Parley::new)) else {
                continue;
            };
            let is_other = |&(peer, _): &(Machine, u32)| {
                ![HOST, own].contains(&peer) && usize::from(peer) < machines
            };
            let Some((peer, epoch)) = parley.hear(DIALLING).ok().filter(is_other) else { continue };
            // The envoy has the link before the caller can tell the host that it is ready.
            let link = if epoch == 0 { mesh.link(peer) } else { mesh.renew(peer, epoch) };
            // If that fails, so does the link.
            let _ = parley.say(&());
            parley.open(&link, epoch);
        }
    };
    let accepting = thread::Builder::new().name("peers".into()).spawn(accept);
    accepting.map(drop).map_err(|cause| Error::System(format!("cannot start a thread: {cause}")))
}
