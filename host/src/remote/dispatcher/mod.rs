//! The host's part in tasks that run on any machine.
//!
//! A ticket becomes a *flight*, which is:
//!
//! 1. sent, with orders for the machines that have its data. The kernels that follow it are released
//!    at once, and so are sent too, each with the flights that it waits for;
//! 2. answered, in any order;
//! 3. landed, once those that it waits for have landed. What it wrote is committed, and the other
//!    tasks that follow it are released.
//!
//! So a ticket here gives no right to the host's memory until it lands, but for what no flight writes.

mod choice;
mod recovery;
#[allow(unsafe_code)]
mod sending;

use std::sync::Arc;

use codelet_core::manager::ClusterId;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Abroad;
use super::consignment::{self, kernel_of};
use super::letter::{Answer, Id, Letter, Outcome};
use super::mesh::Link;
use crate::clock::{self, Nanos};
use crate::runtime::{Runtime, Seat, Ticket};
use choice::Chooser;
use sending::{Caches, Trip};

/// How far ahead of each unit jobs are sent, and the bytes that may be on their way to a machine.
const JOBS_AHEAD: usize = 512;
const BYTES_AHEAD: u64 = 64 << 20;

type Ids = SmallVec<Id, 4>;

enum Stage {
    Away,
    /// It has ended, or been skipped or refused.
    Answered(Outcome),
    /// It is to be sent when its run has recovered.
    Grounded,
    /// The machine that it was sent to is lost.
    Lost,
}

struct Flight {
    ticket: Ticket,
    trip: Option<Trip>,
    stage: Stage,
    /// The flights that it waits for, how many of those have not landed, and those that wait for it.
    before: Ids,
    unlanded: usize,
    after: Ids,
    /// Whether one of the flights that it waits for has not succeeded.
    is_void: bool,
    /// How often it has been lost.
    losses: u8,
}

/// The envoy's part in sending a job.
pub struct Post<'a> {
    pub links: &'a [Arc<Link>],
    /// The last id that it has given to a job or a stock.
    pub ids: &'a mut Id,
    pub now: Nanos,
}

pub struct Dispatcher {
    runtime: Arc<Runtime>,
    chooser: Chooser,
    caches: Caches,
    flights: HashMap<Id, Flight>,
    /// For each cluster that has been released early, the flights that did so.
    awaited: HashMap<ClusterId, Ids>,
    /// The runs that have lost a machine, and whose flights neither go nor land meanwhile.
    recovering: Vec<Id>,
    /// The bytes that have been ordered for unanswered flights.
    moved: u64,
    most: (usize, u64),
}

impl Dispatcher {
    pub fn new(runtime: Arc<Runtime>, abroad: &Arc<Abroad>) -> Self {
        let machines = &abroad.atlas.machines;
        let units: usize = machines.iter().map(|machine| machine.units()).sum();
        let most = (JOBS_AHEAD * units, BYTES_AHEAD.min(abroad.cache / 2) * machines.len() as u64);
        let (chooser, caches) = (Chooser::new(abroad.clone()), Caches::new(abroad));
        let (flights, awaited, recovering, moved) = Default::default();
        Self { runtime, chooser, caches, flights, awaited, recovering, moved, most }
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Sends some of the kernels that are ready, and returns whether it should be called again.
    pub fn turn(&mut self, seat: &mut Seat, post: &mut Post<'_>) -> bool {
        /// The links are flushed and read between so many.
        const BATCH: usize = 32;
        post.now = clock::now();
        for _ in 0..BATCH {
            let has_room = self.flights.len() < self.most.0 && self.moved <= self.most.1;
            let Some(mut ticket) = seat.take_bound(has_room) else { return false };
            // One that must wait for a permit is queued again, and leaves an empty ticket.
            if ticket.is_void() || seat.take_permits(&mut ticket) || !ticket.is_exit() {
                self.admit(ticket, post);
            }
        }
        true
    }

    fn admit(&mut self, ticket: Ticket, post: &mut Post<'_>) {
        *post.ids += 1;
        let (id, mut before) = (*post.ids, self.awaited.remove(&ticket.id()).unwrap_or_default());
        before.sort_unstable();
        before.dedup();
        before.retain(|other| self.flights.get_mut(other).map(|it| it.after.push(id)).is_some());
        ticket.early_successors().for_each(|next| self.awaited.entry(next).or_default().push(id));
        self.runtime.release_early(&ticket);

        let (stage, unlanded, (trip, after, is_void, losses)) =
            (Stage::Grounded, before.len(), Default::default());
        let mut flight = Flight { ticket, trip, stage, before, unlanded, after, is_void, losses };
        self.launch(id, &mut flight, post);
        self.flights.insert(id, flight);
        self.land(id);
    }

    fn is_recovering(&self, flight: &Flight) -> bool {
        self.recovering.contains(&flight.ticket.run().number())
    }

    fn launch(&mut self, id: Id, flight: &mut Flight, post: &mut Post<'_>) {
        if self.is_recovering(flight) {
            return;
        }
        if flight.ticket.is_void() {
            return flight.end(&self.runtime, Outcome::Skipped);
        }
        match self.send(id, flight, post) {
            Ok(trip) => {
                (self.moved, flight.stage, flight.trip) =
                    (self.moved + trip.moved, Stage::Away, Some(trip))
            }
            // What it needs may be made again, once a loss has been looked into.
            Err(_) if post.links.iter().any(|link| link.awaits_verdict()) => {
                self.recovering.push(flight.ticket.run().number());
            }
            Err(cause) => flight.end(&self.runtime, Outcome::failure(cause)),
        }
    }

    /// Takes the answer to a flight, or gives back one that is to something else.
    pub fn answer(&mut self, link: &Arc<Link>, answer: Answer) -> Option<Answer> {
        let is_due =
            |flight: &&mut Flight| matches!(flight.stage, Stage::Away) && flight.is_on(link);
        let Some(flight) = self.flights.get_mut(&answer.job).filter(is_due) else {
            return Some(answer);
        };
        let Answer { job, outcome, tally, .. } = answer;
        let is_done = matches!(outcome, Outcome::Done { .. });
        let spent = is_done.then(|| tally.units.values().map(|counts| counts[1]).sum());
        self.moved -= flight.come_back(&mut self.chooser, spent);
        flight.trip.as_mut()?.tally.add(tally);
        flight.end(&self.runtime, outcome);
        self.land(job);
        None
    }

    /// Lands a flight if it can, and all that that lets land.
    fn land(&mut self, id: Id) {
        let mut next: SmallVec<Id, 8> = [id].into_iter().collect();
        while let Some(id) = next.pop() {
            let can_land = |flight: &Flight| {
                flight.unlanded == 0
                    && matches!(flight.stage, Stage::Answered(_))
                    && !self.is_recovering(flight)
            };
            if !self.flights.get(&id).is_some_and(can_land) {
                continue;
            }
            let Flight { ticket, trip, stage, after, is_void, .. } =
                self.flights.remove(&id).expect("it is there");
            let outcome = match stage {
                Stage::Answered(outcome) if !is_void => outcome,
                _ => Outcome::Skipped,
            };
            let is_done = trip.is_some_and(|trip| trip.commit(&self.runtime, &ticket, outcome));
            if !is_done {
                sending::spoil(&ticket);
            }
            for id in after {
                let other = self.flights.get_mut(&id).expect("it lands after this one");
                (other.unlanded, other.is_void) = (other.unlanded - 1, other.is_void || !is_done);
                next.push(id);
            }
            self.runtime.release_late(ticket);
        }
    }

    /// Has the jobs of failed runs stopped.
    pub fn cancel(&self) {
        let away = self.flights.values().filter(|flight| matches!(flight.stage, Stage::Away));
        let jobs = away.filter_map(|flight| Some((&flight.ticket, &flight.trip.as_ref()?.link)));
        consignment::cancel(jobs, Letter::post);
    }
}

impl Flight {
    fn is_on(&self, link: &Arc<Link>) -> bool {
        self.trip.as_ref().is_some_and(|trip| Arc::ptr_eq(&trip.link, link))
    }

    /// Notes that it is away no longer. Returns the bytes that were ordered for it.
    fn come_back(&mut self, chooser: &mut Chooser, spent: Option<Nanos>) -> u64 {
        let trip = self.trip.as_mut().expect("it was away");
        chooser.learn(trip.forecast, kernel_of(&self.ticket).1.function, spent);
        (trip.held, trip.copies) = Default::default();
        trip.moved
    }

    /// A failure stops the run at once, since the flights before this one may be long.
    fn end(&mut self, runtime: &Runtime, outcome: Outcome) {
        let machine = self.trip.as_ref().map_or("any machine", |trip| &trip.link.name);
        self.stage = Stage::Answered(match outcome {
            Outcome::Done { .. } | Outcome::Skipped => outcome,
            failure => {
                (consignment::fail(runtime, &self.ticket, machine, failure), Outcome::Skipped).1
            }
        });
    }
}
