//! The thread that serves a subsystem: it takes the manager's turns, and releases dependants.

use std::sync::Arc;

use codelet_core::manager::{ClusterId, UnitState};

use super::frame::Frame;
use super::lines::Outboxes;
use super::meter::{Meter, Tallies};
use super::replan::{NOT_STARTED, Watch};
use super::subsystem::Subsystem;
use super::surplus::Vigil;
use super::ticket::Holder;
use super::{Runtime, Ticket};
use crate::clock::Nanos;

pub struct Seat {
    pub runtime: Arc<Runtime>,
    /// Its subsystem's index.
    pub(super) index: usize,
    outboxes: Outboxes,
    /// The subsystems that have been given something since they were last woken.
    pub(super) mailed: Vec<usize>,
    /// The last ticket's frame, since counting references for each cluster would be contended.
    pub(super) frame: Option<Arc<Frame>>,
    /// The subsystem last stolen from, and how many tasks it had run by then.
    pub(super) victim: Option<(usize, u64)>,
    pub(super) watch: Watch,
    pub(super) vigil: Vigil,
    /// The other subsystems, in the order in which it steals from them.
    pub(super) neighbours: Vec<u16>,
}

impl Seat {
    pub(super) fn new(runtime: Arc<Runtime>, index: usize) -> Self {
        let seats = runtime.subsystems.len();
        let outboxes = runtime.lines.outboxes(index, seats);
        let (mailed, frame, victim, watch, vigil) = Default::default();
        let neighbours = runtime.topology.neighbours(index, seats);
        Self { runtime, index, outboxes, mailed, frame, victim, watch, vigil, neighbours }
    }

    #[inline]
    pub(super) fn subsystem(&self) -> &Subsystem {
        &self.runtime.subsystems[self.index]
    }

    #[inline]
    pub fn meter(&self, unit: usize) -> &Meter {
        &self.runtime.meters[self.subsystem().units.start + unit]
    }

    #[inline]
    pub fn tallies(&self) -> &Tallies {
        &self.subsystem().tallies
    }

    /// Its index among the arrays.
    pub fn array(&self) -> usize {
        self.index - self.runtime.threads
    }

    /// Where its units' data is.
    pub fn place(&self) -> usize {
        self.runtime.place(self.index)
    }

    #[inline]
    pub(super) fn holder(&self, slot: usize) -> Holder<'_> {
        let units = &self.subsystem().units;
        let unit = units.start + if slot == 0 { 0 } else { slot % units.len() };
        Holder { runtime: &self.runtime, seat: self.index, is_seated: true, unit }
    }

    /// Fails the run in the name of a ticket's task, which was on `unit`.
    pub fn fail(&self, ticket: &Ticket, unit: usize, cause: String) {
        ticket.fail(&self.runtime, self.holder(unit).unit, cause);
    }

    /// Notes that an array has run a ticket's task, which was `sent` to it and took `spent`.
    pub fn count(&self, ticket: &Ticket, sent: Nanos, spent: Nanos) {
        ticket.count(self.holder(ticket.slot()), 1, Some((sent, spent)));
    }

    /// Keeps the result of a kernel that an array has run, and opens its subgraph.
    pub fn conclude(&self, ticket: &mut Ticket, steps: &[u8]) {
        ticket.conclude(self.holder(ticket.slot()), steps);
    }

    /// Whether a ticket's task can start. If not, the ticket is to be handed in.
    pub fn take_permits(&self, ticket: &mut Ticket) -> bool {
        ticket.take_permits(self.holder(ticket.slot()))
    }

    /// Runs an exit's ticket.
    pub fn exit(&self, ticket: &mut Ticket) {
        ticket.exit(self.holder(ticket.slot()));
    }

    /// Moves a new ticket to a unit that has its data, if that is as free.
    pub fn prefer(&self, ticket: &mut Ticket, unit: usize) {
        if ticket.reach().unit().is_none() {
            ticket.given.slot = self.subsystem().turn().prefer(ticket.slot(), unit);
        }
    }

    /// Hands in a ticket, though its slot stays in use until it is freed.
    pub fn withdraw(&self, ticket: Ticket) {
        self.subsystem().turn().finish(ticket.slot());
        self.runtime.release(ticket);
    }

    pub fn free(&self, slot: usize) {
        self.subsystem().turn().retire(slot);
    }

    /// Sets how many clusters each unit may have at once.
    pub fn set_depth(&self, depth: usize) {
        self.subsystem().turn().depth = depth;
    }

    /// Takes one turn of the manager: hands in a ticket, counts arrivals, and gets the next ticket
    /// if one is wanted, a unit is idle and a cluster is ready.
    #[inline]
    pub fn turn(&mut self, done: Option<Ticket>, wants_next: bool) -> Option<Ticket> {
        if let Some(ticket) = &done {
            ticket.return_permits();
            self.release_elsewhere(ticket);
        }
        let mut turn = self.runtime.subsystems[self.index].turn();
        if let Some(ticket) = done {
            if let UnitState::Running(id) = turn.slots()[ticket.slot()]
                && id != ticket.given.ready.id
            {
                drop(turn);
                return self.inherit(ticket, id);
            }
            let frame = &ticket.frame;
            for &next in frame.plan.successors(ticket.cluster()) {
                if frame.plan.home(next) == self.index {
                    turn.arrive(frame.cluster(next));
                }
            }
            turn.retire(ticket.slot());
            self.frame = Some(ticket.frame);
        }
        turn.collect(self.runtime.lines.words());
        let next = if wants_next { turn.dispatch() } else { None };
        if next.is_some() {
            self.meter(0).cursor.set(NOT_STARTED);
        }
        let has_spare = turn.has_ready();
        drop(turn);
        self.wake(has_spare);

        let (given, id) = (next?, next?.ready.id);
        let frame = self.frame.take().filter(|frame| frame.id == id.frame);
        let frame = frame.or_else(|| self.runtime.frames.get(id.frame));
        let frame = frame.expect("a frame is open until its clusters have run");
        // SAFETY: the manager has just taken this cluster from its ready queue.
        Some(unsafe { Ticket::new(frame, given) })
    }

    /// Logs the arrivals at counters that other managers own.
    #[inline]
    fn release_elsewhere(&mut self, ticket: &Ticket) {
        let (frame, words) = (&ticket.frame, self.runtime.lines.words());
        for &next in frame.plan.successors(ticket.cluster()) {
            let home = frame.plan.home(next);
            if home == self.index {
                continue;
            }
            while !self.runtime.lines.release(&self.outboxes, home, frame.cluster(next)) {
                // Its seat is busy, so make room for it.
                self.runtime.subsystems[home].turn().collect(words);
            }
            self.tallies().releases.add(1);
            if !self.mailed.contains(&home) {
                self.mailed.push(home);
            }
        }
    }

    /// The ticket's frame was planned anew, and this unit was left with one task of it: `id`.
    #[cold]
    fn inherit(&mut self, old: Ticket, id: ClusterId) -> Option<Ticket> {
        let Some(frame) = self.runtime.frames.get(id.frame) else {
            // Its dependants were released under the old plan, and the run has ended.
            self.subsystem().turn().retire(old.slot());
            return self.turn(None, true);
        };
        let has_run = old.last_started() == Some(frame.plan.tasks_of(id.cluster)[0]);
        let mut given = old.given;
        given.ready.id = id;
        // SAFETY: the task was ready under the old plan, and the new one gives it to no one else.
        let ticket = unsafe { Ticket::new(frame, given) };
        if has_run { self.turn(Some(ticket), true) } else { Some(ticket) }
    }
}
