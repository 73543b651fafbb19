//! An array's service thread. It takes the manager's turns, moves data, reads the units' mail, and
//! answers knocks. It runs no task and no method.
//!
//! A job is:
//!
//! 1. unplaced, from its dispatch until the window has room for its cargo;
//! 2. arriving, until the communication tasks that it waits for have ended;
//! 3. sent, until its unit answers. If it is recalled meanwhile, it goes on without its ticket.

mod loss;
mod mail;
mod outward;
mod policy;
mod restart;
mod watch;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use codelet_core::window::DEPTH;
use codelet_objects::link::Channel;

use crate::array::cargo::Cargo;
use crate::array::link::{Link, Switchboard};
use crate::array::machine::Machine;
use crate::array::shelf::Shelf;
use crate::array::{Blueprint, Exchange};
use crate::clock::{self, Nanos};
use crate::data::{Depot, Transfer};
use crate::runtime::{Appetite, Bell, Events, Proxy, Runtime, Seat, Ticket, be_prompt, or_abort};
use crate::{Communication, Error};
use loss::{Blame, Loss};
use mail::Notes;
use policy::Policy;
use restart::Restarts;
use watch::Watch;

#[derive(Default)]
struct Job {
    /// `None` once it has been recalled.
    ticket: Option<Ticket>,
    function: usize,
    spawns: bool,
    cargo: Option<Cargo>,
    sent: Option<Nanos>,
    /// The unit that it was last sent to.
    holder: usize,
    /// Whether it has been found too far on to recall.
    is_kept: bool,
    generation: u32,
    /// Whether its unit had nothing else when it was sent.
    is_alone: bool,
    /// Its time in kernels so far.
    spent: Nanos,
}

pub struct Service<'a> {
    seat: Seat,
    bell: Arc<Bell>,
    blueprint: &'a Blueprint,
    exchange: &'a OnceLock<Exchange>,
    /// `None` while the array cannot be started again.
    link: Option<(Link<'a>, Shelf)>,
    /// Each channel that leads out of the window, and its knocks so far.
    knocks: Vec<(Channel, u32)>,
    watch: Watch,
    restarts: Restarts,
    /// Each slot's.
    jobs: Vec<Option<Job>>,
    generation: u32,
    /// The slots whose jobs have not been sent, oldest first.
    unsent: VecDeque<usize>,
    transfers: VecDeque<Transfer>,
    /// If transfers are left to a proxy: that, and its sign that one has ended.
    proxy: Option<(Proxy, Arc<AtomicBool>)>,
    notes: Vec<Notes>,
    policy: Policy,
}

impl<'a> Service<'a> {
    /// Starts the array, reports how that went, and serves until the universe closes.
    pub fn run(
        (seat, bell): (Seat, Arc<Bell>),
        blueprint: &'a Blueprint,
        exchange: &'a OnceLock<Exchange>,
        started: Sender<Result<Arc<Switchboard>, Error>>,
    ) {
        be_prompt();
        or_abort(|| {
            let (units, is_proxied) =
                (blueprint.layout.units, seat.runtime.communication == Some(Communication::Proxy));
            let (link, knocks, generation, unsent, transfers, policy) = Default::default();
            let (watch, restarts) = Default::default();
            let (jobs, notes) =
                ((0..units * DEPTH).map(|_| None).collect(), vec![Notes::default(); units]);
            let proxy = is_proxied.then(Default::default);
            let mut service = Service {
                seat,
                bell,
                blueprint,
                exchange,
                link,
                knocks,
                watch,
                restarts,
                jobs,
                generation,
                unsent,
                transfers,
                proxy,
                notes,
                policy,
            };
            let board = Link::start(blueprint).map(|link| service.install(link));
            // If no one listens, the universe is closing.
            let _ = started.send(board);
            while !service.seat.runtime.is_closing() {
                if let Err(loss) = service.step() {
                    service.lose(loss);
                }
            }
            // What objects logged as they were dropped.
            let _ = service.read_mail();
        });
    }

    /// Takes on units that have been greeted.
    fn install(&mut self, link: Link<'a>) -> Arc<Switchboard> {
        let runtime = &self.seat.runtime;
        runtime.introduce(self.seat.array(), link.functions.iter().map(Option::is_some).collect());
        let start = 4 * self.blueprint.layout.jobs();
        let bytes = start..start + self.blueprint.array.kind.buffer_bytes;
        let depot =
            Depot::new(link.port.memory.clone(), bytes, self.seat.place(), runtime.traffic.clone());
        self.knocks = link.switchboard.outward_channels().map(|channel| (channel, 0)).collect();
        self.watch = Watch::new(self.notes.len());
        self.link.insert((link, Shelf::new(depot))).0.switchboard.clone()
    }

    fn step(&mut self) -> Result<(), Loss> {
        let failures = self.seat.runtime.failures();
        self.read_mail()?;
        self.answer_knocks();
        self.turn(None);
        let has_moved = self.advance()?;
        let now = clock::now();
        let next_look = self.keep_watch(now)?;
        let (appetite, alarm) = self.review(now);
        let appetite = if self.link.is_some() { appetite } else { Appetite::Own };
        let alarm = Some(alarm.map_or(next_look, |alarm| alarm.min(next_look)));
        if !has_moved {
            let runtime = self.seat.runtime.clone();
            let tidings = Tidings {
                runtime: &runtime,
                link: self.link.as_ref().map(|(link, _)| link),
                knocks: &self.knocks,
                bell: &self.bell,
                is_worth_spinning: self.jobs.iter().any(Option::is_some)
                    && (!runtime.is_crowded()
                        || self.policy.is_brief && self.blueprint.array.kind.is_process()),
                has_arrival: self.proxy.as_ref().map(|(_, has_arrival)| &**has_arrival),
                failures,
                alarm,
            };
            self.seat.idle(appetite, &tidings, now);
        }
        Ok(())
    }

    fn job(&self, slot: usize) -> &Job {
        self.jobs[slot].as_ref().expect("the slot has a job")
    }

    /// Ends a job that waits for no transfer, and that no unit has seen.
    fn take_unsent(&mut self, slot: usize) -> Ticket {
        self.unsent.retain(|&other| other != slot);
        self.jobs[slot].take().and_then(|job| job.ticket).expect("it has not been recalled")
    }

    fn unit_of(&self, slot: usize) -> usize {
        slot % self.notes.len()
    }

    /// The jobs that a unit has.
    fn jobs_of(&self, unit: usize) -> impl Iterator<Item = &Job> {
        self.jobs[unit..].iter().step_by(self.notes.len()).flatten()
    }

    fn answer_knocks(&mut self) {
        let Some((link, _)) = &self.link else { return };
        for (channel, seen) in &mut self.knocks {
            let knocks = link.switchboard.knocks(*channel);
            if std::mem::replace(seen, knocks) != knocks {
                // Only a call from the host can have started this, so there is one.
                self.exchange
                    .get()
                    .into_iter()
                    .for_each(|exchange| exchange.answer((channel.caller, channel.owner)));
            }
        }
    }
}

struct Tidings<'s, 'a> {
    runtime: &'s Runtime,
    link: Option<&'s Link<'a>>,
    knocks: &'s [(Channel, u32)],
    bell: &'s Bell,
    /// Otherwise it would keep a unit, or a thread that calls one, off its CPU. A process yields
    /// its own soon enough for brief jobs, where a wake-up would cost more than they do.
    is_worth_spinning: bool,
    has_arrival: Option<&'s AtomicBool>,
    /// How many runs had failed when the jobs were last reviewed.
    failures: u32,
    alarm: Option<Nanos>,
}

impl Tidings<'_, '_> {
    fn has_knock(&self, link: &Link<'_>) -> bool {
        self.knocks.iter().any(|&(channel, seen)| link.switchboard.knocks(channel) != seen)
    }
}

impl Events for Tidings<'_, '_> {
    fn has_event(&self) -> bool {
        let has_news =
            |link: &Link<'_>| link.port.has_mail() || link.has_ended() || self.has_knock(link);
        self.runtime.is_closing()
            || self.link.is_some_and(has_news)
            || self.has_arrival.is_some_and(|flag| flag.load(Ordering::Relaxed))
            || self.runtime.failures() != self.failures
    }

    fn alarm(&self) -> Option<Nanos> {
        self.alarm
    }

    fn is_worth_spinning(&self) -> bool {
        self.is_worth_spinning
    }

    /// The seat has told the other seats that it sleeps, and the port now tells the units.
    fn block(&self, timeout: Option<Duration>) {
        match self.link {
            Some(link) => {
                link.port.sleep(|| self.has_knock(link), || link.wait(Some(self.bell), timeout))
            }
            None => drop(Machine::wait(None, Some(self.bell), timeout)),
        }
    }
}
