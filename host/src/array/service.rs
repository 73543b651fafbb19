//! An array's service thread. It takes the manager's turns, moves data, reads the units' mail, and
//! answers knocks. It runs no task and no method.
//!
//! A job is:
//!
//! 1. unplaced, from [`Service::accept`] until the window has room for its cargo;
//! 2. arriving, until the communication tasks that it waits for have ended;
//! 3. sent, until its unit answers. If it is recalled meanwhile, it goes on without its ticket.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use codelet_core::job::Stage;
use codelet_core::package::{Body, Endpoint, Invocation, Package, Reply};
use codelet_core::window::DEPTH;
use codelet_objects::link::Channel;

use super::jobs::{self, Cargo};
use super::link::{Link, Switchboard};
use super::machine::Machine;
use super::policy::Policy;
use super::shelf::Shelf;
use super::{Blueprint, Exchange};
use crate::clock::{self, Nanos};
use crate::data::{Depot, Transfer};
use crate::runtime::{Bell, Events, Proxy, Runtime, Seat, Status, Ticket, or_abort};
use crate::{Communication, Error, graph};

/// The most that is kept of a unit's message.
const MAX_MESSAGE: usize = 16 << 10;

/// The most that a task's result and subgraph may take.
const MAX_STEPS: usize = 256 << 20;

/// The packages that are read in one step for each unit, so that a talkative one starves no other.
const MAIL_PER_UNIT: usize = 16;

/// Why the units must be stopped.
struct Loss {
    /// The slot whose job is to blame, if that is known.
    culprit: Option<usize>,
    cause: String,
}

impl<T: ToString> From<T> for Loss {
    fn from(cause: T) -> Self {
        Self { culprit: None, cause: cause.to_string() }
    }
}

pub(super) struct Job {
    /// `None` once it has been recalled.
    pub ticket: Option<Ticket>,
    pub function: usize,
    pub spawns: bool,
    pub cargo: Option<Cargo>,
    pub sent: Option<Nanos>,
    /// Whether it has been found too far on to recall.
    pub is_kept: bool,
    generation: u32,
    /// Whether its unit had nothing else when it was sent.
    is_alone: bool,
    /// Its time in kernels so far.
    spent: Nanos,
}

/// What a unit has said of its call so far.
#[derive(Clone, Default)]
struct Notes {
    message: Vec<u8>,
    steps: Vec<u8>,
}

pub struct Service<'a> {
    pub(super) seat: Seat,
    bell: Arc<Bell>,
    pub(super) blueprint: &'a Blueprint,
    exchange: &'a OnceLock<Exchange>,
    /// `None` after a crash, until a task needs the array again.
    pub(super) link: Option<(Link<'a>, Shelf)>,
    /// Each channel that leads out of the window, and its knocks so far. Objects do not outlive a
    /// crash, and nor do these.
    knocks: Option<Vec<(Channel, u32)>>,
    /// Each slot's.
    pub(super) jobs: Vec<Option<Job>>,
    generation: u32,
    /// The slots whose jobs have not been sent, oldest first.
    pub(super) unsent: VecDeque<usize>,
    transfers: VecDeque<Transfer>,
    /// If transfers are left to a proxy: that, and its sign that one has ended.
    proxy: Option<(Proxy, Arc<AtomicBool>)>,
    notes: Vec<Notes>,
    pub(super) policy: Policy,
}

impl<'a> Service<'a> {
    /// Starts the array, reports how that went, and serves until the universe closes.
    pub fn run(
        (seat, bell): (Seat, Arc<Bell>),
        blueprint: &'a Blueprint,
        exchange: &'a OnceLock<Exchange>,
        started: Sender<Result<Arc<Switchboard>, Error>>,
    ) {
        or_abort(|| {
            let (units, is_proxied) =
                (blueprint.layout.units, seat.runtime.communication == Some(Communication::Proxy));
            let (link, knocks, generation, unsent, transfers, policy) = Default::default();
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
                jobs,
                generation,
                unsent,
                transfers,
                proxy,
                notes,
                policy,
            };
            let board = service.start().map(|link| link.switchboard.clone());
            let knocks = board.iter().flat_map(|board| board.outward_channels());
            service.knocks = Some(knocks.map(|channel| (channel, 0)).collect());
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

    fn start(&mut self) -> Result<&Link<'a>, Error> {
        let (link, runtime) = (Link::start(self.blueprint)?, &self.seat.runtime);
        runtime.introduce(self.seat.array(), link.functions.iter().map(Option::is_some).collect());
        let start = 4 * self.blueprint.layout.jobs();
        let bytes = start..start + self.blueprint.array.kind.buffer_bytes;
        let depot =
            Depot::new(link.port.memory.clone(), bytes, self.seat.place(), runtime.traffic.clone());
        Ok(&self.link.insert((link, Shelf::new(depot))).0)
    }

    /// After a crash, starts the array again for tasks alone.
    fn restart(&mut self) -> Result<(), Error> {
        if self.link.is_none() {
            let switchboard = &self.start()?.switchboard;
            let charter = &switchboard.charter;
            let others = (0..charter.roster.systems.len() as u16)
                .filter(|system| !charter.inside.contains(system));
            others.for_each(|system| switchboard.announce_loss(system));
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), Loss> {
        let failures = self.seat.runtime.failures();
        self.read_mail()?;
        self.answer_knocks();
        self.turn(None);
        let has_moved = self.advance()?;
        let now = clock::now();
        let (appetite, alarm) = self.review(now);
        if !has_moved {
            let runtime = self.seat.runtime.clone();
            let mail = Mail {
                runtime: &runtime,
                link: self.link.as_ref().map(|(link, _)| link),
                knocks: self.knocks.as_deref().unwrap_or_default(),
                bell: &self.bell,
                has_jobs: self.jobs.iter().any(Option::is_some),
                has_arrival: self.proxy.as_ref().map(|(_, has_arrival)| &**has_arrival),
                failures,
                alarm,
            };
            self.seat.idle(appetite, &mail, now);
        }
        Ok(())
    }

    /// Takes turns of the manager, until no unit can be given more.
    pub(super) fn turn(&mut self, mut done: Option<Ticket>) {
        while let Some(ticket) = self.seat.turn(done.take(), true) {
            done = self.accept(ticket);
        }
        self.seat.top_up();
    }

    /// Makes a job of a ticket, or returns it to be handed in.
    fn accept(&mut self, mut ticket: Ticket) -> Option<Ticket> {
        if ticket.is_exit() {
            self.seat.exit(&mut ticket);
            return Some(ticket);
        }
        let graph::Body::Kernel(call) = ticket.tasks().record(ticket.task()).body else {
            return Some(ticket);
        };
        let (function, spawns) = (call.function, call.traits.spawns);
        if ticket.is_void() || !self.seat.take_permits(&mut ticket) {
            return Some(ticket);
        }
        if !self.is_worth_taking(&ticket, function) {
            self.seat.refuse(ticket);
            return None;
        }
        if let Err(error) = self.restart() {
            self.seat.runtime.fail(ticket.run(), error);
            return Some(ticket);
        }
        if self.notes.len() > 1
            && let Some(unit) = jobs::unit_with_data(&ticket, self.seat.place())
        {
            self.seat.prefer(&mut ticket, unit);
        }
        self.generation = self.generation.wrapping_add(1);
        let (slot, generation, (cargo, sent, is_kept, is_alone, spent)) =
            (ticket.slot(), self.generation, Default::default());
        self.jobs[slot] = Some(Job {
            ticket: Some(ticket),
            function,
            spawns,
            cargo,
            sent,
            is_kept,
            generation,
            is_alone,
            spent,
        });
        self.unsent.push_back(slot);
        self.set_depth();
        None
    }

    /// Finds room for jobs in order, moves some data, and sends the jobs that have theirs. Returns
    /// whether there is more to do at once.
    fn advance(&mut self) -> Result<bool, Loss> {
        if let Some((_, has_arrival)) = &self.proxy {
            // Acquire: pairs with `start_transfers`.
            has_arrival.swap(false, Ordering::Acquire);
        }
        // One that is unfinished goes back to the tail.
        let mut budget = Transfer::STEP;
        while let Some(mut transfer) = self.transfers.pop_front_if(|_| budget > 0) {
            budget = budget.saturating_sub(transfer.bytes());
            if !transfer.step() {
                self.seat.tallies().requeues.add(1);
                self.transfers.push_back(transfer);
            }
        }
        let (mut has_room, mut has_changed) = (true, false);
        for slot in std::mem::take(&mut self.unsent) {
            let job = self.jobs[slot].as_ref().expect("it has a job");
            let is_void = job.ticket.as_ref().is_some_and(Ticket::is_void);
            let outcome = match &job.cargo {
                None if is_void => Err(None),
                None if has_room => {
                    self.load(slot).map_err(Some).inspect(|&is_loaded| has_room = is_loaded)
                }
                _ => Ok(true),
            };
            let job = self.jobs[slot].as_ref().expect("it has a job");
            match (outcome, job.cargo.as_ref().is_some_and(Cargo::has_arrived)) {
                (Ok(_), false) => self.unsent.push_back(slot),
                (Ok(_), true) if !is_void => self.send(slot)?,
                (outcome, _) => {
                    let ticket = self.jobs[slot]
                        .take()
                        .and_then(|job| job.ticket)
                        .expect("it has not been recalled");
                    outcome
                        .err()
                        .flatten()
                        .into_iter()
                        .for_each(|cause| self.seat.fail(&ticket, self.unit_of(slot), cause));
                    self.seat.turn(Some(ticket), false);
                    has_changed = true;
                }
            }
        }
        Ok(has_changed || !self.transfers.is_empty())
    }

    pub(super) fn unit_of(&self, slot: usize) -> usize {
        slot % self.notes.len()
    }

    /// The jobs that a unit has.
    pub(super) fn jobs_of(&self, unit: usize) -> impl Iterator<Item = &Job> {
        self.jobs[unit..].iter().step_by(self.notes.len()).flatten()
    }

    /// Returns whether there was room.
    fn load(&mut self, slot: usize) -> Result<bool, String> {
        let unit = self.unit_of(slot);
        let is_only = self.jobs.iter().flatten().all(|job| job.cargo.is_none());
        let is_early = self.jobs_of(unit).any(|job| job.cargo.is_some());
        let (link, shelf) = self.link.as_mut().expect("jobs end with their link");
        let job = self.jobs[slot].as_mut().expect("it has a job");
        let (ticket, mut transfers) =
            (job.ticket.as_ref().expect("it has not been recalled"), Vec::new());
        let mut load = |shelf: &mut Shelf| {
            Cargo::load(
                ticket,
                unit,
                (&self.blueprint.array.kind, shelf, &link.port.memory),
                &mut transfers,
            )
        };
        job.cargo = load(shelf)?;
        if job.cargo.is_none() && is_only {
            // What it found there was in the way of the rest.
            shelf.empty();
            job.cargo = load(shelf)?;
        }
        let (is_loaded, tallies) = (job.cargo.is_some(), self.seat.tallies());
        tallies.evictions.add(std::mem::take(&mut shelf.evictions));
        tallies.prefetches.add(if is_early { transfers.len() as u64 } else { 0 });
        self.start_transfers(transfers);
        Ok(is_loaded)
    }

    fn start_transfers(&mut self, transfers: Vec<Transfer>) {
        let Some((proxy, has_arrival)) = &self.proxy else {
            return self.transfers.extend(transfers);
        };
        self.seat.tallies().proxied.add(transfers.len() as u64);
        for mut transfer in transfers {
            let (has_arrival, bell) = (has_arrival.clone(), self.bell.clone());
            proxy.follow(move || {
                if !transfer.step() {
                    return Status::Moving;
                }
                // Release: pairs with `advance`.
                has_arrival.store(true, Ordering::Release);
                bell.ring();
                Status::Ended
            });
        }
    }

    fn send(&mut self, slot: usize) -> Result<(), Loss> {
        let unit = self.unit_of(slot);
        let (is_alone, is_work_wanted) =
            (self.jobs_of(unit).all(|job| job.sent.is_none()), self.is_work_wanted());
        let (link, _) = self.link.as_ref().expect("jobs end with their link");
        let job = self.jobs[slot].as_mut().expect("it has a job");
        (job.sent, job.is_alone) = (Some(clock::now()), is_alone);
        let cargo = job.cargo.as_ref().expect("it has arrived");
        if job.spawns && is_work_wanted {
            cargo.job().ask_to_share(&*link.port.memory);
        }
        let function = link.functions[job.function].ok_or("the image has changed")?;
        let package = Package {
            source: Endpoint::HOST,
            destination: Endpoint::unit(unit),
            generation: job.generation,
            reply: Reply { to: Endpoint::HOST, slot: slot as u16 },
            body: Body::Call(Invocation { function, ..cargo.call }),
        };
        match link.port.send(&package) {
            true => Ok(()),
            false => Err("a unit's mailbox is full, though it has few calls".into()),
        }
    }

    fn answer_knocks(&mut self) {
        let Some((link, _)) = &self.link else { return };
        for (channel, seen) in self.knocks.iter_mut().flatten() {
            let knocks = link.switchboard.knocks(*channel);
            if std::mem::replace(seen, knocks) != knocks {
                // Only a call from the host can have started this, so there is one.
                self.exchange.get().into_iter().for_each(|exchange| exchange.answer(*channel));
            }
        }
    }

    fn read_mail(&mut self) -> Result<(), Loss> {
        for _ in 0..MAIL_PER_UNIT * self.notes.len() {
            let Some((link, _)) = &mut self.link else { break };
            match link.port.receive()? {
                Some(package) => self.receive(package)?,
                None if link.has_ended() => return Err(link.machine.epitaph().into()),
                None => break,
            }
        }
        Ok(())
    }

    fn receive(&mut self, package: Package) -> Result<(), Loss> {
        let stray = || format!("a unit sent a stray package: {package:?}");
        let (source, slot) =
            (package.source.as_unit().ok_or_else(stray)?, usize::from(package.reply.slot));
        let job = self.jobs.get_mut(slot).and_then(Option::as_mut);
        let job = job.filter(|job| job.sent.is_some() && job.generation == package.generation);
        let Notes { message, steps } = &mut self.notes[source];
        match (&package.body, job) {
            (Body::Spent(costs), job) => {
                self.seat.meter(source).add_costs(*costs);
                job.into_iter().for_each(|job| job.spent = job.spent.saturating_add(costs.nanos));
            }
            (Body::Text(text), _) => message.extend(text.iter().take(MAX_MESSAGE - message.len())),
            (Body::Steps(bytes), Some(_)) if steps.len() < MAX_STEPS => steps.extend(bytes),
            (Body::Steps(_), Some(_)) => {
                let cause = format!("its result and subgraph take more than {MAX_STEPS} bytes");
                return Err(Loss { culprit: Some(slot), cause });
            }
            (Body::Log(bytes), _) => {
                let (link, _) = self.link.as_mut().expect("the package came through it");
                link.print_log(source, &self.seat.meter(source).name, bytes);
            }
            (Body::Done | Body::Failed, Some(_)) => {
                self.end(slot, source, package.body == Body::Done)
            }
            (Body::Halted, job) => {
                let cause = String::from_utf8_lossy(message).into_owned();
                let Some(job) = job else {
                    return Err(format!("{} {cause}", self.seat.meter(source).name).into());
                };
                job.ticket.iter().for_each(|ticket| self.seat.fail(ticket, source, cause.clone()));
                return Err(Loss { culprit: Some(slot), cause });
            }
            (Body::Call(_) | Body::Done | Body::Failed | Body::Steps(_), _) => {
                return Err(stray().into());
            }
        }
        Ok(())
    }

    /// Ends a job, which `source` has answered.
    #[allow(unsafe_code)]
    fn end(&mut self, slot: usize, source: usize, is_done: bool) {
        let Notes { message, steps } = std::mem::take(&mut self.notes[source]);
        let Some(Job {
            ticket,
            function,
            cargo: Some(cargo),
            sent: Some(sent),
            is_alone,
            spent,
            ..
        }) = self.jobs[slot].take()
        else {
            unreachable!("it was sent")
        };
        if is_done {
            self.learn(function, spent, is_alone.then(|| clock::now() - sent));
        }
        self.set_depth();
        let Some(mut ticket) = ticket else { return self.seat.free(slot) };
        let (_, shelf) = self.link.as_mut().expect("jobs end with their link");
        self.seat.count(
            &ticket,
            if is_alone { sent } else { sent.max(clock::now().saturating_sub(spent)) },
        );
        let outcome = match is_done {
            // SAFETY: the unit has answered, and this is the job's ticket.
            true => unsafe { cargo.commit(&ticket, shelf) },
            false => Err(String::from_utf8_lossy(&message).into_owned()),
        };
        drop(cargo);
        match outcome {
            Ok(()) => self.seat.conclude(&mut ticket, &steps),
            Err(cause) => self.seat.fail(&ticket, source, cause),
        }
        self.turn(Some(ticket));
    }

    /// Stops the units, and fails the calls that they had. If one job is to blame, the others are
    /// queued again where they can be.
    fn lose(&mut self, Loss { culprit, cause }: Loss) {
        let Some((Link { machine, port, switchboard, .. }, mut shelf)) = self.link.take() else {
            return;
        };
        drop(machine);
        if self.knocks.take().is_some() {
            // It is there once every array has started, unless the universe is closing instead.
            while self.exchange.get().is_none() && !self.seat.runtime.is_closing() {
                std::thread::sleep(Duration::from_millis(1));
            }
            self.exchange
                .get()
                .into_iter()
                .for_each(|exchange| exchange.lose(&switchboard, &cause));
        }
        // Transfers read what tickets lend, and the window has outlived its units.
        self.transfers.drain(..).for_each(|mut transfer| while !transfer.step() {});
        while self
            .jobs
            .iter()
            .flatten()
            .flat_map(|job| &job.cargo)
            .any(|cargo| !cargo.has_arrived())
        {
            std::thread::yield_now();
        }
        shelf.empty();
        self.notes.fill(Notes::default());
        self.unsent.clear();

        let stage = |job: &Job| {
            job.cargo.as_ref().map_or(Stage::Waiting, |cargo| cargo.job().stage(&*port.memory))
        };
        let jobs =
            self.jobs.iter_mut().enumerate().filter_map(|(slot, job)| Some((slot, job.take()?)));
        let mut jobs: Vec<_> = jobs.map(|(slot, job)| (slot, stage(&job), job.ticket)).collect();
        // A run keeps only its first error.
        jobs.sort_by_key(|&(slot, stage, _)| (Some(slot) != culprit, stage == Stage::Waiting));
        for (slot, stage, ticket) in jobs {
            match ticket {
                None => {}
                Some(ticket)
                    if culprit.is_some_and(|culprit| culprit != slot)
                        && stage <= ticket.latest_recall() =>
                {
                    self.seat.hand_back(ticket, None);
                }
                Some(ticket) => {
                    self.seat.fail(&ticket, self.unit_of(slot), cause.clone());
                    self.seat.withdraw(ticket);
                }
            }
            self.seat.free(slot);
        }
    }
}

struct Mail<'s, 'a> {
    runtime: &'s Runtime,
    link: Option<&'s Link<'a>>,
    knocks: &'s [(Channel, u32)],
    bell: &'s Bell,
    has_jobs: bool,
    has_arrival: Option<&'s AtomicBool>,
    /// How many runs had failed when the jobs were last reviewed.
    failures: u32,
    alarm: Option<Nanos>,
}

impl Mail<'_, '_> {
    fn has_knock(&self, link: &Link<'_>) -> bool {
        self.knocks.iter().any(|&(channel, seen)| link.switchboard.knocks(channel) != seen)
    }
}

impl Events for Mail<'_, '_> {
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

    /// Otherwise it would keep a unit, or a thread that calls one, off its CPU.
    fn is_worth_spinning(&self) -> bool {
        self.has_jobs && !self.runtime.is_crowded()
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
