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

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::manager::ClusterId;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::bytes::pack;
use super::choice::{Chooser, Forecast};
use super::consignment::{self, is_read, is_written, kernel_of};
use super::letter::{Answer, Id, Letter, Loan, Outcome, Source, ship_stock};
use super::mesh::{Haste, Link};
use super::spread::{Origin, Spread, Stock};
use super::{Abroad, Tally};
use crate::clock::{self, Nanos};
use crate::graph::Word;
use crate::runtime::{Runtime, Seat, Ticket};

/// Up to this size a loan travels with its job and its answer. Keeping track would cost more.
const SMALL: u64 = 128;
/// How far ahead of each unit jobs are sent, and the bytes that may be on their way to a machine.
const JOBS_AHEAD: usize = 512;
const BYTES_AHEAD: u64 = 64 << 20;
/// What a copy counts as at least, so that the list of them stays short.
const LEAST_COPY: u64 = 16 << 10;

struct Flight {
    ticket: Ticket,
    /// Where it has gone, unless it has not.
    post: Option<(Arc<Link>, Forecast)>,
    outcome: Option<Outcome>,
    /// Whether one of the flights that it waits for has not succeeded.
    is_void: bool,
    /// How many of the flights that it waits for have not landed, and those that wait for it.
    before: usize,
    after: SmallVec<[Id; 4]>,
    /// Its result as a stock: where it ran, then wherever that has been forwarded.
    marks: SmallVec<[Arc<Stock>; 2]>,
    /// The stocks that it reads, and the copies that are made for it, each with its original.
    held: Vec<Arc<Stock>>,
    copies: Vec<(Arc<Link>, Id)>,
    written: SmallVec<[Written; 2]>,
    moved: u64,
}

/// A loan that a flight writes.
struct Written {
    word: Word,
    stock: Option<Arc<Stock>>,
    /// Whether it comes back with the answer.
    is_returned: bool,
}

/// The copies that one machine has been sent for reading, oldest first, and their bytes.
#[derive(Default)]
struct Cache(VecDeque<(Weak<Stock>, Weak<Spread>, u64)>, u64);

pub struct Dispatcher {
    runtime: Arc<Runtime>,
    chooser: Chooser,
    flights: HashMap<Id, Flight>,
    /// For each cluster that has been released early, the flights that did so.
    awaited: HashMap<ClusterId, SmallVec<[Id; 4]>>,
    caches: Vec<Cache>,
    most_cached: u64,
    moved: u64,
    most: (usize, u64),
}

/// A flight that is being made.
struct Manifest<'a> {
    link: &'a Arc<Link>,
    ids: &'a mut Id,
    held: Vec<Arc<Stock>>,
    copies: Vec<(Arc<Link>, Id)>,
    tally: Tally,
    moved: u64,
}

impl Manifest<'_> {
    fn stock(&mut self, area: Area, maker: Id) -> Arc<Stock> {
        *self.ids += 1;
        Stock::new(self.link, *self.ids, area, maker)
    }

    fn count(&mut self, from: Option<&Link>, bytes: u64) {
        self.tally.add_link([from.map(|link| link.peer), Some(self.link.peer)], [1, bytes]);
        self.moved += bytes;
    }

    /// Has another machine send its stock, or an area of it.
    fn copy(&mut self, original: &Arc<Stock>, area: Option<Area>) -> Arc<Stock> {
        let (copy, to) = (self.stock(area.unwrap_or_default(), original.maker), self.link.peer);
        Letter::Forward { stock: original.id, area, to, copy: copy.id }
            .post(&original.link, Haste::Soon);
        area.inspect(|area| self.count(Some(&original.link), area.bytes()));
        self.held.push(original.clone());
        self.copies.push((original.link.clone(), copy.id));
        copy
    }

    fn read(&mut self, stock: Arc<Stock>) -> Id {
        (stock.id, self.held.push(stock)).0
    }

    /// The stock that says, where this flight goes, that another has ended.
    fn mark(&mut self, other: &mut Flight) -> Option<Id> {
        let there = other.marks.iter().find(|mark| Arc::ptr_eq(&mark.link, self.link)).cloned();
        let mark = match there {
            Some(mark) => mark,
            None => {
                let copy = self.copy(other.marks.first()?, None);
                (other.marks.push(copy.clone()), copy).1
            }
        };
        Some(self.read(mark))
    }
}

impl Dispatcher {
    pub fn new(runtime: Arc<Runtime>, abroad: &Arc<Abroad>) -> Self {
        let machines = &abroad.atlas.machines;
        let units: usize = machines.iter().map(|machine| machine.units()).sum();
        Self {
            runtime,
            chooser: Chooser::new(abroad.clone()),
            flights: HashMap::default(),
            awaited: HashMap::default(),
            caches: machines.iter().map(|_| Cache::default()).collect(),
            most_cached: abroad.cache,
            moved: 0,
            most: (JOBS_AHEAD * units, BYTES_AHEAD.min(abroad.cache / 2) * machines.len() as u64),
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Sends some of the kernels that are ready, and returns whether it should be called again.
    pub fn turn(&mut self, seat: &mut Seat, links: &[Arc<Link>], ids: &mut Id) -> bool {
        /// The links are flushed and read between so many.
        const BATCH: usize = 32;
        let now = clock::now();
        for _ in 0..BATCH {
            let has_room = self.flights.len() < self.most.0 && self.moved <= self.most.1;
            let Some(mut ticket) = seat.take_bound(has_room) else { return false };
            // One that must wait for a permit is queued again, and leaves an empty ticket.
            if ticket.is_void() || seat.take_permits(&mut ticket) || !ticket.is_exit() {
                self.launch(ticket, links, ids, now);
            }
        }
        true
    }

    fn launch(&mut self, ticket: Ticket, links: &[Arc<Link>], ids: &mut Id, now: Nanos) {
        *ids += 1;
        let (id, mut before) = (*ids, self.awaited.remove(&ticket.id()).unwrap_or_default());
        before.sort_unstable();
        before.dedup();
        before.retain(|other| {
            self.flights.get_mut(other).map(|other| other.after.push(id)).is_some()
        });
        ticket.early_successors().for_each(|next| self.awaited.entry(next).or_default().push(id));
        self.runtime.release_early(&ticket);

        let (post, outcome, is_void, after, marks, held, copies, written, moved) =
            Default::default();
        let mut flight = Flight {
            ticket,
            post,
            outcome,
            is_void,
            before: before.len(),
            after,
            marks,
            held,
            copies,
            written,
            moved,
        };
        if flight.ticket.is_void() {
            flight.outcome = Some(Outcome::Skipped);
        } else if let Err(cause) = self.send(&mut flight, id, &before, (links, ids, now)) {
            self.conclude(&mut flight, Outcome::failure(cause));
        }
        self.moved += flight.moved;
        self.flights.insert(id, flight);
        self.land(id);
    }

    fn send(
        &mut self,
        flight: &mut Flight,
        id: Id,
        before: &[Id],
        (links, ids, now): (&[Arc<Link>], &mut Id, Nanos),
    ) -> Result<(), String> {
        let forecasts =
            before.iter().filter_map(|other| Some(self.flights[other].post.as_ref()?.1));
        let ticket = &flight.ticket;
        let forecast = self.chooser.choose(ticket, &Vec::from_iter(forecasts), links, now)?;
        let link = &links[usize::from(forecast.machine)];
        flight.post = Some((link.clone(), forecast));

        // Nothing is ordered until all is known to be there.
        let (store, words) = (&ticket.tasks().store, kernel_of(ticket).0.loans());
        let origins = words.iter().map(|&word| match store.spread(word) {
            Some((spread, area)) if is_read(word.mode()) => spread.origins(area, link),
            _ => Ok(Vec::new()),
        });
        let origins = origins.collect::<Result<Vec<_>, _>>()?;

        let (held, copies, tally, moved) = Default::default();
        let mut manifest = Manifest { link, ids, held, copies, tally, moved };
        let is_followed = ticket.early_successors().next().is_some();
        let mut loans = Vec::with_capacity(words.len());
        for (&word, origins) in words.iter().zip(origins) {
            let (mode, spread) = (word.mode(), store.spread(word));
            let size = || if mode == Mode::End { Area::default() } else { store.extent(word).1 };
            let area = spread.map_or_else(size, |(_, area)| area);
            let pieces = origins.into_iter().filter_map(|(piece, origin)| {
                Some((piece, self.supply(&mut manifest, (ticket, word), piece, origin)?))
            });
            let (pieces, mut stock) = (pieces.collect(), None);
            let is_returned = is_written(mode) && (spread.is_none() || area.bytes() <= SMALL);
            if is_written(mode) {
                let is_kept = spread.is_some() && area.bytes() > 0 && (is_followed || !is_returned);
                stock = is_kept.then(|| manifest.stock(area, id));
                spread.inspect(|(spread, _)| spread.promise(area, stock.as_ref()));
                flight.written.push(Written { word, stock: stock.clone(), is_returned });
            }
            loans.push(Loan { mode, area, pieces, stock: stock.map(|it| it.id), is_returned });
        }
        let awaited = |word| {
            let place = Some(store.rows(word).start);
            let maker = before.iter().find(|it| self.flights[it].ticket.result_place() == place)?;
            manifest.mark(self.flights.get_mut(maker)?)
        };
        // SAFETY: a result that no flight is to write was written before this was released.
        let mut job = unsafe { consignment::job_of(&self.runtime, ticket, id, loans, awaited) };
        let is_there = |stock: &&Arc<Stock>| Arc::ptr_eq(&stock.link, link);
        let mut implied = Vec::from_iter(manifest.held.iter().filter(is_there).map(|it| it.maker));
        implied.sort_unstable();
        for other in before.iter().filter(|other| implied.binary_search(other).is_err()) {
            job.after.extend(self.flights.get_mut(other).and_then(|other| manifest.mark(other)));
        }
        (job.is_followed, job.is_awaited) = (is_followed, ticket.has_late_successor());
        flight.marks.extend(is_followed.then(|| Stock::new(link, id, Area::default(), id)));
        Letter::Job(job).post(link, Haste::Soon);
        ticket.run().add_tally(manifest.tally);
        (flight.held, flight.copies, flight.moved) =
            (manifest.held, manifest.copies, manifest.moved);
        Ok(())
    }

    /// Sees to it that a piece of a loan gets to the flight's machine. `None` for zeros.
    fn supply(
        &mut self,
        manifest: &mut Manifest<'_>,
        (ticket, word): (&Ticket, Word),
        piece: Area,
        origin: Origin,
    ) -> Option<Source> {
        let store = &ticket.tasks().store;
        let (spread, area) = store.spread(word)?;
        let copy = match origin {
            Origin::Zeros => return None,
            Origin::Stock(stock) if Arc::ptr_eq(&stock.link, manifest.link) => {
                return Some(Source::Stock(manifest.read(stock)));
            }
            Origin::Stock(stock) => manifest.copy(&stock, Some(piece)),
            Origin::Host => {
                let rows = store.rows(word).part(piece.from_corner_of(area));
                // SAFETY: the host's own tasks that write them have ended, and no flight does.
                let pack = |bytes: &mut Vec<u8>| unsafe { pack(rows, bytes) };
                manifest.count(None, piece.bytes());
                if piece.bytes() <= SMALL {
                    let mut bytes = Vec::new();
                    pack(&mut bytes);
                    return Some(Source::Bytes(bytes.into()));
                }
                let copy = manifest.stock(piece, 0);
                ship_stock(manifest.link, (copy.id, piece), Haste::Soon, pack);
                copy
            }
        };
        if !word.mode().writes() {
            self.cache(spread, &copy);
        }
        Some(Source::Stock(manifest.read(copy)))
    }

    /// Keeps a copy for other readers, in the place of the oldest.
    fn cache(&mut self, spread: &Arc<Spread>, copy: &Arc<Stock>) {
        let Cache(copies, bytes) = &mut self.caches[usize::from(copy.link.peer)];
        let size = copy.area.bytes().max(LEAST_COPY);
        spread.add_copy(copy);
        copies.push_back((Arc::downgrade(copy), Arc::downgrade(spread), size));
        *bytes += size;
        while let Some((copy, spread, size)) = copies.pop_front_if(|_| *bytes > self.most_cached) {
            copy.upgrade().zip(spread.upgrade()).inspect(|(copy, spread)| spread.forget(copy));
            *bytes -= size;
        }
    }

    /// Takes the answer to a flight, or gives back one that is to something else.
    pub fn answer(&mut self, link: &Arc<Link>, answer: Answer) -> Option<Answer> {
        let is_due = |flight: &Flight| {
            flight.outcome.is_none()
                && flight.post.as_ref().is_some_and(|it| Arc::ptr_eq(&it.0, link))
        };
        if !self.flights.get(&answer.job).is_some_and(is_due) {
            return Some(answer);
        }
        let Answer { job, outcome, tally } = answer;
        let mut flight = self.flights.remove(&job)?;
        let spent = matches!(outcome, Outcome::Done { .. })
            .then(|| tally.units.values().map(|it| it[1]).sum());
        self.learn(&flight, spent);
        self.runtime.add_tally(&flight.ticket, tally);
        self.keep_outcome(&mut flight, outcome);
        self.flights.insert(job, flight);
        self.land(job);
        None
    }

    fn learn(&mut self, flight: &Flight, spent: Option<Nanos>) {
        let function = kernel_of(&flight.ticket).1.function;
        flight.post.iter().for_each(|&(_, forecast)| self.chooser.learn(forecast, function, spent));
    }

    /// Ends a flight that has no answer to wait for.
    fn conclude(&mut self, flight: &mut Flight, outcome: Outcome) {
        self.learn(flight, None);
        self.keep_outcome(flight, outcome);
    }

    /// A failure stops the run at once, since the flights before it may be long.
    fn keep_outcome(&self, flight: &mut Flight, outcome: Outcome) {
        flight.outcome = Some(match outcome {
            Outcome::Failed { .. } | Outcome::Declined(_) => {
                // SAFETY: a failure touches no data.
                unsafe {
                    consignment::settle(&self.runtime, flight.subject(), outcome, [].into_iter())
                };
                Outcome::Skipped
            }
            outcome => outcome,
        });
    }

    /// Lands a flight if it can, and all that that lets land.
    fn land(&mut self, id: Id) {
        let mut next: SmallVec<[Id; 8]> = [id].into_iter().collect();
        while let Some(id) = next.pop() {
            let can_land = |flight: &Flight| flight.before == 0 && flight.outcome.is_some();
            if !self.flights.get(&id).is_some_and(can_land) {
                continue;
            }
            let mut flight = self.flights.remove(&id).expect("it is there");
            let is_done = flight.commit(&self.runtime);
            for id in flight.after {
                let other = self.flights.get_mut(&id).expect("it lands after this one");
                other.before -= 1;
                other.is_void |= !is_done;
                next.push(id);
            }
            self.moved -= flight.moved;
            self.runtime.release_late(flight.ticket);
        }
    }

    /// Has the jobs of failed runs stopped.
    pub fn cancel(&self) {
        let unanswered = self.flights.values().filter(|flight| flight.outcome.is_none());
        let jobs = unanswered.filter_map(|it| Some((&it.ticket, &it.post.as_ref()?.0)));
        consignment::cancel(jobs, Letter::post);
    }

    /// Fails the flights that a lost machine had, or that wait for its data.
    pub fn lose(&mut self, lost: &Arc<Link>, cause: &str) {
        let unanswered = self.flights.iter().filter(|(_, flight)| flight.outcome.is_none());
        let mut unanswered = Vec::from_iter(unanswered.map(|(&id, _)| id));
        // A run keeps only its first error.
        unanswered.sort_unstable();
        for id in unanswered {
            let Some(mut flight) = self.flights.remove(&id) else { continue };
            let link = flight.post.as_ref().expect("it has been sent").0.clone();
            if Arc::ptr_eq(&link, lost) {
                self.conclude(&mut flight, Outcome::failure(format!("it was lost: {cause}")));
            }
            for (_, copy) in flight.copies.iter().filter(|(from, _)| Arc::ptr_eq(from, lost)) {
                Letter::Stock(*copy, None).post(&link, Haste::Soon);
                let cause = format!("its data was on {}, which was lost: {cause}", lost.name);
                // SAFETY: a failure touches no data.
                unsafe {
                    consignment::settle(
                        &self.runtime,
                        flight.subject(),
                        Outcome::failure(cause),
                        [].into_iter(),
                    )
                };
            }
            self.flights.insert(id, flight);
            self.land(id);
        }
    }
}

impl Flight {
    fn subject(&self) -> (&Ticket, &str) {
        (&self.ticket, self.post.as_ref().map_or("any machine", |(link, _)| &link.name))
    }

    /// Returns whether it has succeeded.
    fn commit(&mut self, runtime: &Runtime) -> bool {
        let outcome = self.outcome.take().filter(|_| !self.is_void).unwrap_or(Outcome::Skipped);
        let store = &self.ticket.tasks().store;
        let returned = self.written.iter().filter(|it| it.is_returned).map(|it| it.word);
        // SAFETY: the flights that it waited for have landed.
        let is_done = unsafe { consignment::settle(runtime, self.subject(), outcome, returned) };
        if !is_done {
            let words = kernel_of(&self.ticket).0.loans().iter();
            words.filter_map(|&word| store.spread(word)).for_each(|(spread, _)| spread.spoil());
            return false;
        }
        for Written { word, stock, is_returned } in &self.written {
            let Some((spread, area)) = store.spread(*word) else { continue };
            spread.commit(area, stock.as_ref().filter(|_| !is_returned));
            stock.iter().filter(|_| *is_returned).for_each(|stock| spread.forget(stock));
        }
        true
    }
}
