//! Sending a flight, with orders for all that it needs, and committing what it has written.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use smallvec::SmallVec;

use super::choice::Forecast;
use super::{Dispatcher, Flight, Post};
use crate::graph::Word;
use crate::remote::bytes::pack;
use crate::remote::consignment::{self, is_read, is_written, kernel_of};
use crate::remote::letter::{Id, Letter, Loan, Outcome, Source, ship_stock};
use crate::remote::mesh::{Haste, Link};
use crate::remote::spread::{Origin, Spread, Stock};
use crate::remote::{Abroad, Tally};
use crate::runtime::{Runtime, Ticket};

/// Up to this size a loan travels with its job and its answer. Keeping track would cost more.
const SMALL: u64 = 128;

/// A flight's way to one machine.
pub struct Trip {
    pub link: Arc<Link>,
    pub forecast: Forecast,
    /// Its result as a stock: where it runs, then wherever that has been forwarded.
    pub marks: SmallVec<Arc<Stock>, 2>,
    /// The stocks that it reads, and the copies that are made for it, each with where it comes from.
    pub held: Vec<Arc<Stock>>,
    pub copies: Vec<(Arc<Link>, Id)>,
    written: SmallVec<Written, 2>,
    pub moved: u64,
    /// What has been ordered for it and, once it is answered, what has been done.
    pub tally: Tally,
}

struct Written {
    word: Word,
    stock: Option<Arc<Stock>>,
    /// Whether it comes back with the answer.
    is_returned: bool,
}

impl Trip {
    fn stock(&self, ids: &mut Id, area: Area, maker: Id) -> Arc<Stock> {
        *ids += 1;
        Stock::new(&self.link, *ids, area, maker)
    }

    fn count(&mut self, from: Option<&Link>, bytes: u64) {
        self.tally.add_link([from.map(|link| link.peer), Some(self.link.peer)], [1, bytes]);
        self.moved += bytes;
    }

    /// Has another machine send its stock, or an area of it.
    fn copy(&mut self, ids: &mut Id, original: &Arc<Stock>, area: Option<Area>) -> Arc<Stock> {
        let (copy, to) =
            (self.stock(ids, area.unwrap_or_default(), original.maker), self.link.peer);
        let order = Letter::Forward { stock: original.id, area, to, copy: copy.id };
        order.post(&original.link, Haste::Soon);
        area.inspect(|area| self.count(Some(&original.link), area.bytes()));
        self.held.push(original.clone());
        self.copies.push((original.link.clone(), copy.id));
        copy
    }

    fn read(&mut self, stock: Arc<Stock>) -> Id {
        (stock.id, self.held.push(stock)).0
    }

    fn has(&self, stock: &Stock) -> bool {
        Arc::ptr_eq(&stock.link, &self.link)
    }

    /// The stock that says, where this goes, that another flight has ended.
    fn mark(&mut self, ids: &mut Id, other: &mut Flight) -> Option<Id> {
        let marks = &mut other.trip.as_mut()?.marks;
        if !marks.iter().any(|mark| self.has(mark)) {
            marks.push(self.copy(ids, marks.first()?, None));
        }
        let mark = marks.iter().find(|mark| self.has(mark))?.clone();
        Some(self.read(mark))
    }

    /// Sees to it that a piece of a loan gets there. `None` for zeros.
    fn supply(
        &mut self,
        (ids, caches): (&mut Id, &mut Caches),
        (ticket, word): (&Ticket, Word),
        (piece, origin): (Area, Origin),
    ) -> Option<(Area, Source)> {
        let store = &ticket.tasks().store;
        let (spread, area) = store.spread(word)?;
        let copy = match origin {
            Origin::Zeros => return None,
            Origin::Stock(stock) if self.has(&stock) => {
                return Some((piece, Source::Stock(self.read(stock))));
            }
            Origin::Stock(stock) => self.copy(ids, &stock, Some(piece)),
            Origin::Host => {
                let rows = store.rows(word).part(piece.from_corner_of(area));
                // SAFETY: the host's own tasks that write them have ended, and no flight does.
                let pack = |bytes: &mut Vec<u8>| unsafe { pack(rows, bytes) };
                self.count(None, piece.bytes());
                if piece.bytes() <= SMALL {
                    let mut bytes = Vec::new();
                    pack(&mut bytes);
                    return Some((piece, Source::Bytes(bytes.into())));
                }
                let copy = self.stock(ids, piece, 0);
                ship_stock(&self.link, (copy.id, piece), Haste::Soon, pack);
                copy
            }
        };
        if !word.mode().writes() {
            caches.keep(spread, &copy);
        }
        Some((piece, Source::Stock(self.read(copy))))
    }

    /// Has later flights read what this one writes.
    pub fn promise(&self, ticket: &Ticket) {
        for Written { word, stock, .. } in &self.written {
            let spread = ticket.tasks().store.spread(*word);
            spread.inspect(|(spread, area)| spread.promise(*area, stock.as_ref()));
        }
    }

    /// Returns whether it has succeeded. All the flights that it waited for have landed.
    pub fn commit(self, runtime: &Runtime, ticket: &Ticket, outcome: Outcome) -> bool {
        runtime.add_tally(ticket, self.tally);
        let returned = self.written.iter().filter(|it| it.is_returned).map(|it| it.word);
        // SAFETY: as above.
        if !unsafe { consignment::settle(runtime, ticket, &self.link.name, outcome, returned) } {
            return false;
        }
        for Written { word, stock, is_returned } in &self.written {
            let Some((spread, area)) = ticket.tasks().store.spread(*word) else { continue };
            spread.commit(area, stock.as_ref().filter(|_| !is_returned));
            stock.iter().filter(|_| *is_returned).for_each(|stock| spread.forget(stock));
        }
        true
    }
}

/// Takes back all that has been promised of a task's buffers.
pub fn spoil(ticket: &Ticket) {
    let words = kernel_of(ticket).0.loans().iter();
    words.filter_map(|&word| ticket.tasks().store.spread(word)).for_each(|(it, _)| it.spoil());
}

impl Dispatcher {
    pub(super) fn send(
        &mut self,
        id: Id,
        flight: &Flight,
        post: &mut Post<'_>,
    ) -> Result<Trip, String> {
        let (Flight { ticket, before, .. }, flights) = (flight, &mut self.flights);
        let forecasts =
            before.iter().filter_map(|it| Some(flights.get(it)?.trip.as_ref()?.forecast));
        let forecast = self.chooser.choose(ticket, &Vec::from_iter(forecasts), post)?;
        let link = post.links[usize::from(forecast.machine)].clone();

        // Nothing is ordered until all is known to be there.
        let (store, words) = (&ticket.tasks().store, kernel_of(ticket).0.loans());
        let origins = words.iter().map(|&word| match store.spread(word) {
            Some((spread, area)) if is_read(word.mode()) => {
                let cause =
                    |cause| format!("buffer {}: {cause}", store.describe(word).0.part.key.index);
                spread.origins(area, &link).map_err(cause)
            }
            _ => Ok(Vec::new()),
        });
        let origins = origins.collect::<Result<Vec<_>, _>>()?;
        self.chooser.book(forecast);

        let (marks, held, copies, written, moved, tally) = Default::default();
        let mut trip = Trip { link, forecast, marks, held, copies, written, moved, tally };
        let (is_followed, ids) = (ticket.early_successors().next().is_some(), &mut *post.ids);
        let mut loans = Vec::with_capacity(words.len());
        for (&word, origins) in words.iter().zip(origins) {
            let (mode, spread) = (word.mode(), store.spread(word));
            let size = || if mode == Mode::End { Area::default() } else { store.extent(word).1 };
            let area = spread.map_or_else(size, |(_, area)| area);
            let supply = |piece| trip.supply((ids, &mut self.caches), (ticket, word), piece);
            let pieces = origins.into_iter().filter_map(supply).collect();
            let is_returned = is_written(mode) && (spread.is_none() || area.bytes() <= SMALL);
            let is_kept = is_written(mode)
                && spread.is_some()
                && area.bytes() > 0
                && (is_followed || !is_returned);
            if is_returned {
                trip.tally.add_link([Some(trip.link.peer), None], [1, area.bytes()]);
            }
            let stock = is_kept.then(|| trip.stock(ids, area, id));
            loans.push(Loan {
                mode,
                area,
                pieces,
                stock: stock.as_ref().map(|it| it.id),
                is_returned,
            });
            trip.written.extend(is_written(mode).then_some(Written { word, stock, is_returned }));
        }
        trip.promise(ticket);

        let awaited = |word| {
            let place = Some(store.rows(word).start);
            let makes_it =
                |it: &&Id| flights.get(it).is_some_and(|it| it.ticket.result_place() == place);
            let maker = before.iter().find(makes_it)?;
            trip.mark(ids, flights.get_mut(maker)?)
        };
        // SAFETY: a result that no flight is to write was written before this was released.
        let mut job = unsafe { consignment::job_of(&self.runtime, ticket, id, loans, awaited) };
        let mut implied =
            Vec::from_iter(trip.held.iter().filter(|it| trip.has(it)).map(|it| it.maker));
        implied.sort_unstable();
        for other in before.iter().filter(|other| implied.binary_search(other).is_err()) {
            job.after.extend(flights.get_mut(other).and_then(|other| trip.mark(ids, other)));
        }
        (job.is_followed, job.is_awaited) = (is_followed, ticket.has_late_successor());
        trip.marks.extend(is_followed.then(|| Stock::new(&trip.link, id, Area::default(), id)));
        Letter::Job(job).post(&trip.link, Haste::Soon);
        Ok(trip)
    }
}

/// A copy that a machine has been sent for reading, and the bytes that it counts as.
type Cached = (Weak<Stock>, Weak<Spread>, u64);

pub struct Caches {
    /// Each machine's copies, oldest first, and their bytes.
    machines: Vec<(VecDeque<Cached>, u64)>,
    most: u64,
}

impl Caches {
    pub fn new(abroad: &Abroad) -> Self {
        Self { machines: vec![Default::default(); abroad.atlas.machines.len()], most: abroad.cache }
    }

    /// Keeps a copy for other readers, in the place of the oldest.
    fn keep(&mut self, spread: &Arc<Spread>, copy: &Arc<Stock>) {
        /// What a copy counts as at least, so that the list of them stays short.
        const LEAST: u64 = 16 << 10;
        let ((copies, bytes), size) =
            (&mut self.machines[usize::from(copy.link.peer)], copy.area.bytes().max(LEAST));
        spread.add_copy(copy);
        copies.push_back((Arc::downgrade(copy), Arc::downgrade(spread), size));
        *bytes += size;
        while let Some((copy, spread, size)) = copies.pop_front_if(|_| *bytes > self.most) {
            copy.upgrade().zip(spread.upgrade()).inspect(|(copy, spread)| spread.forget(copy));
            *bytes -= size;
        }
    }
}
