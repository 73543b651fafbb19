//! A task's arguments on their way into an array's window, and its results on their way out.
//!
//! The unit writes only memory that is the job's own, which takes the place of the old copies when
//! the task has succeeded. So a task that fails, or is taken back, has changed nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::job::{Entry, Job, Place};
use codelet_core::loan::Rows;
use codelet_core::memory::Memory;
use codelet_core::package::Invocation;

use super::Kind;
use super::packing::Berth;
use super::shelf::Shelf;
use crate::data::{HOST, Lot, Replica, Residence, Transfer, copy};
use crate::graph::{Body, Bytes, Tasks, Word};
use crate::runtime::Ticket;

struct Item {
    word: Word,
    /// In its block, or at the origin if it has none.
    area: Area,
    berth: Berth,
    /// Where it is already.
    found: Option<Arc<Replica>>,
    /// Or else, if it is to be changed and is all there, the pieces that the unit gathers it from.
    pieces: Vec<(Area, Arc<Replica>)>,
    /// Its own room.
    made: Option<Arc<Replica>>,
}

/// All that one job has in the window.
pub struct Cargo {
    /// Its function is still to be filled in.
    pub call: Invocation,
    lot: Lot,
    items: Vec<Item>,
}

/// The record of where a loan's bytes are, unless they are a room's.
fn residence<'a>(tasks: &'a Tasks<'_>, word: Word) -> Option<(&'a Arc<Residence>, Area)> {
    word.mode().is_lent().then(|| tasks.store.spot(word).residence).flatten()
}

fn is_read(word: Word) -> bool {
    matches!(word.mode(), Mode::Read | Mode::Write)
}

/// The pieces that make up an area, if they are all at `place`.
fn pieces_at(residence: &Residence, area: Area, place: usize) -> Option<Vec<(Area, Arc<Replica>)>> {
    let mut pieces = Vec::new();
    residence.gather(area, place, |piece, _, source| {
        pieces.push(
            source.filter(|source| source.lot.depot.place == place).map(|source| (piece, source)),
        );
    });
    pieces.into_iter().collect()
}

/// The unit that last used the largest of a task's loans that is at `place`.
pub fn unit_with_data(ticket: &Ticket, place: usize) -> Option<usize> {
    let (tasks, task) = (ticket.tasks(), ticket.task());
    let loans = tasks.uses(task).iter().filter(|&&word| is_read(word));
    let loans = loans.filter_map(|&word| Some((word.mode().writes(), residence(tasks, word)?)));
    let (_, (residence, area)) = loans.max_by_key(|(writes, (_, area))| (area.bytes(), *writes))?;
    Some(residence.find(area, place)?.unit.load(Relaxed))
}

impl Cargo {
    /// Finds room for a kernel's task on `unit`, and adds the transfers that it needs. `None` if
    /// there is no room for now.
    pub fn load(
        ticket: &Ticket,
        unit: usize,
        (kind, shelf, window): (&Kind, &mut Shelf, &[AtomicU32]),
        transfers: &mut Vec<Transfer>,
    ) -> Result<Option<Self>, String> {
        let (tasks, task, place) = (ticket.tasks(), ticket.task(), shelf.depot.place);
        let record = tasks.record(task);
        let Body::Kernel(call) = record.body else {
            unreachable!("an array is given only kernels")
        };
        let mut space = Bytes::new();
        // SAFETY: this is the task's ticket.
        let values = unsafe { tasks.values(record, call, &mut space) };
        let mut items = Vec::with_capacity(record.loans().len());
        // What is there is found first, which keeps it from being evicted for the rest.
        let needs = kind.pack(tasks, task, values.len(), |word, area, berth| {
            let home = residence(tasks, word);
            let wanted = home.filter(|_| is_read(word) && matches!(berth, Berth::Outside));
            let found = wanted.and_then(|(residence, area)| residence.find(area, place));
            // The DMA of a unit with local memory takes a loan from one place.
            let may_gather = found.is_none() && word.mode() == Mode::Write && kind.local_bytes == 0;
            let pieces = wanted
                .filter(|_| may_gather)
                .and_then(|(residence, area)| pieces_at(residence, area, place));
            let (area, pieces) = (home.map_or(area, |(_, area)| area), pieces.unwrap_or_default());
            items.push(Item { word, area, berth, found, pieces, made: None });
        });
        kind.admit(needs).map_err(|shortage| shortage.describe(kind))?;
        for item in items.iter_mut().filter(|item| matches!(item.berth, Berth::Outside)) {
            if item.found.is_none() || item.word.mode().writes() {
                let Some(replica) = shelf.allocate_replica(item.area) else { return Ok(None) };
                item.made = Some(replica);
            }
        }
        let pieces: usize = items.iter().map(|item| item.pieces.len()).sum();
        let head = Job::head_bytes(items.len() + pieces);
        let Some(lot) = shelf.allocate(head + needs.body.max(1)) else { return Ok(None) };

        let [job, loans, pieces, body, size] =
            [lot.bytes.start / 4, items.len(), pieces, needs.body, values.len()]
                .map(|number| number as u32);
        let call =
            Invocation { function: 0, job, loans, pieces, body, values: size, is_delegated: false };
        let cargo = Self { call, lot, items };
        cargo.job().open(window);
        window.copy_in(cargo.job().body(call) / 4, values);
        let pieces = cargo.items.iter().flat_map(|item| {
            item.made.iter().flat_map(|made| item.pieces.iter().map(move |piece| (piece, made)))
        });
        for (((area, source), made), index) in pieces.zip(loans as usize..) {
            let (rows, row_bytes, place, source) =
                (area.rows(), area.row_bytes(), made.place(*area), source.place(*area));
            cargo.job().set_entry(
                window,
                index,
                Entry { mode: Mode::Write, rows, row_bytes, place, source },
            );
        }
        for (index, item) in cargo.items.iter().enumerate() {
            for replica in item.found.iter().chain(&item.made) {
                replica.unit.store(unit, Relaxed);
            }
            item.found.iter().for_each(|replica| replica.is_fresh.store(true, Relaxed));
            if let Some((residence, _)) = residence(tasks, item.word)
                .filter(|_| is_read(item.word) && item.found.is_none() && item.pieces.is_empty())
            {
                cargo.fetch(item, residence, shelf, transfers);
            }
            cargo.job().set_entry(window, index, cargo.entry(item));
        }
        Ok(Some(cargo))
    }

    fn fetch(
        &self,
        item: &Item,
        residence: &Arc<Residence>,
        shelf: &mut Shelf,
        transfers: &mut Vec<Transfer>,
    ) {
        let (area, depot) = (item.area, &self.lot.depot);
        residence.gather(area, depot.place, |piece, from, source| match &item.made {
            Some(replica) => {
                // SAFETY: no task writes the piece while this one's ticket is out, which it is
                // until the cargo has arrived. The pieces do not overlap.
                transfers.push(unsafe { Transfer::new(from, source, replica.clone(), piece) });
            }
            None => {
                let to = self.rows(item).part(piece.from_corner_of(area));
                // SAFETY: as above, and the body is this job's own.
                unsafe { copy(from, to, depot.meets_device(source.as_deref())) };
                let from = source.map_or(HOST, |source| source.lot.depot.place);
                depot.traffic.count(from, depot.place, piece.bytes() as usize);
            }
        });
        if let Some(replica) = item.made.as_ref().filter(|_| item.word.mode() == Mode::Read) {
            residence.list(replica.clone());
            shelf.track(replica, residence);
        }
    }

    /// Where a loan is when the task ends.
    fn rows(&self, item: &Item) -> Rows {
        match (item.made.as_ref().or(item.found.as_ref()), item.berth) {
            (Some(replica), _) => replica.rows(item.area),
            (None, Berth::Body(at)) => {
                self.lot.rows(self.job().body(self.call) - self.lot.bytes.start + at, item.area)
            }
            (None, _) => self.lot.rows(0, Area::default()),
        }
    }

    fn entry(&self, item: &Item) -> Entry {
        let [found, made] =
            [&item.found, &item.made].map(|replica| Some(replica.as_ref()?.place(item.area)));
        let place: Place = made.or(found).unwrap_or_else(|| self.lot.place(self.rows(item), 0));
        let (rows, row_bytes) = (item.area.rows(), item.area.row_bytes());
        Entry { mode: item.word.mode(), rows, row_bytes, place, source: found.unwrap_or(place) }
    }

    pub fn job(&self) -> Job {
        Job { at: self.call.job as usize }
    }

    /// Whether every transfer that it waits for has ended.
    pub fn has_arrived(&self) -> bool {
        self.items
            .iter()
            .flat_map(|item| item.found.iter().chain(&item.made))
            .all(|replica| replica.is_filled())
    }

    /// Makes what the task has written the latest. Large parts stay where they are.
    ///
    /// # Safety
    /// `ticket` is the one that this was loaded for, and its unit has answered.
    pub unsafe fn commit(&self, ticket: &Ticket, shelf: &mut Shelf) -> Result<(), String> {
        let (tasks, depot) = (ticket.tasks(), &self.lot.depot);
        let is_result =
            |item: &&Item| matches!(item.word.mode(), Mode::Write | Mode::Overwrite | Mode::Sum);
        for item in self.items.iter().filter(is_result) {
            if let (Some((residence, _)), Some(replica)) = (residence(tasks, item.word), &item.made)
            {
                residence.adopt(replica.clone());
                shelf.track(replica, residence);
                continue;
            }
            // SAFETY: the task writes these rows, and this is its ticket.
            unsafe {
                copy(self.rows(item), tasks.rows_to_replace(item.word)?, depot.meets_device(None))
            };
            depot.traffic.count(depot.place, HOST, item.area.bytes() as usize);
        }
        Ok(())
    }
}
