//! One batch at a time on a GPU: its data's way there, its order, and what came of it.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use codelet_core::batch::{Cell, Lap, Order, Record, Step};
use codelet_core::buffer::Mode;
use codelet_core::dock::Totals;
use codelet_core::loan::Rows;
use smallvec::SmallVec;

use super::batch::{Batch, Footprint};
use super::card::{Card, Lot, Passage};
use super::mirror::Mirror;
use super::region::Region;
use crate::clock::{self, Nanos};
use crate::data::{HOST, Residence, Traffic};
use crate::runtime::lock;

/// What a batch keeps from one run to the next, and has during one.
#[derive(Default)]
pub struct Flight {
    /// Where it lies in the GPU.
    lot: Option<Lot>,
    /// Where its blocks lay when it was put there, unless it must be put there again.
    bases: Option<Vec<u64>>,
    pub is_traced: bool,
    pub is_unwanted: bool,
    pub outcome: Option<Outcome>,
}

#[derive(Default)]
pub struct Outcome {
    /// The tasks and the time of each block that had any.
    pub shares: SmallVec<(usize, u32, Nanos), 2>,
    pub fault: Option<Fault>,
    /// If it was traced: each task's cluster, its block, and its time by the host's clock.
    pub laps: Vec<(u32, usize, Range<Nanos>)>,
}

pub struct Fault {
    /// The cluster to blame, unless that is the batch as a whole.
    pub cluster: Option<u32>,
    pub block: usize,
    pub cause: String,
}

impl Outcome {
    pub fn failure(cause: String) -> Self {
        Self { fault: Some(Fault { cluster: None, block: 0, cause }), ..Self::default() }
    }
}

/// What the host knows of one life of a GPU.
pub struct Deck {
    card: Arc<Card>,
    traffic: (Arc<Traffic>, usize),
    order: Order,
    /// The batch that has been given, and when if it is traced.
    flying: Option<(Arc<Batch>, Option<Nanos>)>,
    /// How many strands it has been given in all.
    strands: u32,
    /// Each block's tasks and time, as of the last batch. The porter's come last.
    accounts: Vec<(u32, Nanos)>,
    /// The blocks of buffers that have been given memory. Many will have gone since.
    mirrored: Vec<Weak<Residence>>,
}

impl Deck {
    pub fn new(card: Arc<Card>, blocks: usize, traffic: (Arc<Traffic>, usize)) -> Self {
        let (order, flying, strands, mirrored) = Default::default();
        Self { card, traffic, order, flying, strands, accounts: vec![(0, 0); blocks + 1], mirrored }
    }

    /// Whether it could take a batch, once it has landed any that it has.
    pub fn is_free(&mut self) -> bool {
        self.try_to_land() && self.card.dock.failure.has_panicked.load(Relaxed) == 0
    }

    pub fn launch(&mut self, batch: &Arc<Batch>) -> Result<(), String> {
        let mut flight = lock(&batch.flight);
        if !self.find_room(batch, &mut flight)? {
            self.vacate(None);
            if !self.find_room(batch, &mut flight)? {
                let bytes: usize = batch.footprints.iter().map(|it| self.mirror(it).bytes()).sum();
                return Err(format!(
                    "its batch needs {} bytes, and the GPU has no room for them",
                    bytes + batch.bytes()
                ));
            }
        }
        let address = flight.lot.as_ref().map_or(0, Lot::address);
        let order = self.order.next(address, batch.strands, flight.is_traced);
        let order = order.ok_or("the GPU's addresses have more than 47 bits")?;
        self.upload(batch, &mut flight)?;
        (self.order, self.strands) = (order, self.strands.wrapping_add(batch.strands as u32));
        self.flying = Some((batch.clone(), flight.is_traced.then(clock::now)));
        self.card.give(order);
        self.card.wake();
        Ok(())
    }

    fn mirror<'a>(&self, footprint: &'a Footprint) -> std::sync::MutexGuard<'a, Mirror> {
        footprint.residence.mirror_for(&self.traffic)
    }

    /// Returns whether the batch and its blocks all have memory.
    fn find_room(&mut self, batch: &Batch, flight: &mut Flight) -> Result<bool, String> {
        if flight.lot.as_ref().is_none_or(|lot| !Arc::ptr_eq(&lot.card, &self.card)) {
            (flight.lot, flight.bases) = (self.card.allocate(batch.bytes())?, None);
        }
        for (index, footprint) in batch.footprints.iter().enumerate() {
            let mut mirror = self.mirror(footprint);
            if mirror.lot.is_none() {
                mirror.lot = self.card.allocate(mirror.bytes())?;
                if self.mirrored.len() == self.mirrored.capacity() {
                    self.mirrored.retain(|residence| residence.strong_count() > 0);
                    self.mirrored.reserve(self.mirrored.len());
                }
                self.mirrored.push(Arc::downgrade(&footprint.residence));
            }
            let Some(lot) = &mirror.lot else { return Ok(false) };
            flight.bases.take_if(|bases| bases[index] != lot.address());
        }
        Ok(flight.lot.is_some())
    }

    /// Sends what the GPU lacks, and lends it the blocks.
    fn upload(&self, batch: &Batch, flight: &mut Flight) -> Result<(), String> {
        let (mut lacks, mut passages) = (SmallVec::<Region, 4>::new(), Vec::new());
        for footprint in &batch.footprints {
            let mirror = self.mirror(footprint);
            lacks.push(mirror.lack(&footprint.used)?);
            passages.extend(mirror.passages(&lacks[lacks.len() - 1]));
        }
        for (Footprint { residence, written, .. }, lack) in batch.footprints.iter().zip(&lacks) {
            residence.take_from_windows(lack.areas(), Mode::Read);
            residence.take_from_windows(written.areas(), Mode::Write);
        }
        // A trace must find no earlier run's times.
        let is_stale = flight.bases.is_none() || flight.is_traced;
        if is_stale || !passages.is_empty() {
            let base = |footprint| self.mirror(footprint).lot.as_ref().map_or(0, Lot::address);
            let bases = Vec::from_iter(batch.footprints.iter().map(base));
            let mut cells = if is_stale { batch.relocated(&bases) } else { Vec::new() };
            let ((traffic, place), own) = (&self.traffic, passage(&mut cells, flight));
            let start = traffic.tracer.now();
            // SAFETY: the batch's ticket is out, so nothing writes what it uses.
            unsafe { self.card.copy(true, passages.iter().copied().chain([own])) }?;
            for Passage { host, .. } in passages {
                traffic.count_since(start, HOST, *place, host.count * host.bytes);
            }
            flight.bases = Some(bases);
        }
        for (footprint, lack) in batch.footprints.iter().zip(&lacks) {
            self.mirror(footprint).lend(lack, &footprint.written);
        }
        Ok(())
    }

    /// Gives the batch that is flying its outcome, if that is known. Returns whether none is flying.
    fn try_to_land(&mut self) -> bool {
        let Some((batch, _)) = &self.flying else { return true };
        let totals = (0..self.accounts.len()).map(|block| self.card.totals(block).strands);
        if totals.fold(0, u32::wrapping_add) != self.strands {
            if !self.order.is_halted() && lock(&batch.flight).is_unwanted {
                self.order.0 |= Order::HALT;
                self.card.give(self.order);
            }
            return false;
        }
        let Some((batch, start)) = self.flying.take() else { return true };
        let mut flight = lock(&batch.flight);
        let mut outcome = Outcome { fault: self.failure(&batch, &flight), ..Outcome::default() };
        for (block, seen) in self.accounts.iter_mut().enumerate() {
            let Totals { tasks, .. } = self.card.totals(block);
            if tasks != seen.0 {
                let busy = self.card.dock.accounts[block].busy.load(Relaxed);
                outcome.shares.push((
                    block,
                    tasks.wrapping_sub(seen.0),
                    busy.saturating_sub(seen.1),
                ));
                *seen = (tasks, busy);
            }
        }
        if self.order.is_halted() || outcome.fault.is_some() {
            // Its strands have been left with some of their arrivals.
            flight.bases = None;
            self.card.dock.failure.step.store(0, Relaxed);
        }
        self.order = self.order.over();
        self.card.give(self.order);
        batch.footprints.iter().for_each(|footprint| self.mirror(footprint).take_back());
        outcome.laps =
            start.and_then(|start| self.laps(&batch, &flight, start)).unwrap_or_default();
        flight.outcome = Some(outcome);
        true
    }

    /// What a task has said of its failure.
    fn failure(&self, batch: &Batch, flight: &Flight) -> Option<Fault> {
        let failure = &self.card.dock.failure;
        let step @ 1.. = failure.step.load(Relaxed) else { return None };
        let [block, lane, length] =
            [&failure.block, &failure.lane, &failure.length].map(|it| it.load(Relaxed) as usize);
        let message =
            Vec::from_iter(failure.message.iter().take(length).map(|byte| byte.load(Relaxed)));
        let cluster =
            clusters_at(batch, flight, step).and_then(|clusters| clusters.get(lane).copied());
        Some(Fault {
            cluster,
            block: block.min(self.accounts.len() - 2),
            cause: String::from_utf8_lossy(&message).into(),
        })
    }

    /// Fetches the steps' times. The GPU's clock is set by the first, as if that had started at once.
    /// A step's tasks are each given an equal share of its time.
    fn laps(
        &self,
        batch: &Batch,
        flight: &Flight,
        given: Nanos,
    ) -> Option<Vec<(u32, usize, Range<Nanos>)>> {
        let (ended, mut cells) =
            (clock::now(), vec![Cell::default(); batch.bytes() / size_of::<Cell>()]);
        // SAFETY: the cells are this function's own.
        unsafe { self.card.copy(false, [passage(&mut cells, flight)].into_iter()) }.ok()?;
        let laps =
            batch.steps().map(|(at, clusters)| (Lap::read(&cells[at + Step::CELLS..]), clusters));
        let laps = Vec::from_iter(laps.filter(|(lap, _)| lap.start != 0));
        let first = laps.iter().map(|(lap, _)| lap.start).min()?;
        let tasks = laps.into_iter().flat_map(|(Lap { start, time_and_block }, clusters)| {
            let (time, block, lanes) =
                (time_and_block >> 8, time_and_block as u8, clusters.len() as u64);
            let at = move |lane: u64| ended.min(given + (start - first) + time * lane / lanes);
            (0..)
                .zip(clusters)
                .map(move |(lane, &cluster)| (cluster, block.into(), at(lane)..at(lane + 1)))
        });
        Some(tasks.collect())
    }

    /// Ends this life: fails any batch that it has, and brings home what can be.
    pub fn retire(mut self, cause: &str, is_readable: bool) {
        /// What a batch is given to end in, before all that it has written is given up.
        const GRACE: Nanos = 1_000_000_000;
        let start = clock::now();
        while is_readable && !self.try_to_land() && clock::now() - start < GRACE {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        let lost = self.flying.take();
        self.vacate(Some((cause, is_readable)));
        let Some((batch, _)) = lost else { return };
        let mut flight = lock(&batch.flight);
        let fault = self.failure(&batch, &flight).or_else(|| self.suspect(&batch, &flight, cause));
        let unknown = || Outcome::failure(format!("{cause}: outcome unknown"));
        flight.outcome =
            Some(fault.map_or_else(unknown, |fault| Outcome {
                fault: Some(fault),
                ..Outcome::default()
            }));
    }

    /// The earliest of the tasks that were under way. The others go on for a moment after a trap.
    fn suspect(&self, batch: &Batch, flight: &Flight, cause: &str) -> Option<Fault> {
        let steps = self.card.dock.accounts[..self.accounts.len() - 1]
            .iter()
            .map(|it| it.step.load(Relaxed));
        let steps = (0..)
            .zip(steps)
            .filter_map(|(block, step)| Some((clusters_at(batch, flight, step)?, block)));
        let steps = Vec::from_iter(steps);
        let (&(clusters, block), tasks) =
            (steps.iter().min()?, steps.iter().map(|it| it.0.len()).sum::<usize>());
        let others = if tasks > 1 {
            format!(", and it was the earliest of {tasks} tasks under way")
        } else {
            String::new()
        };
        Some(Fault {
            cluster: Some(clusters[0]),
            block,
            cause: format!("{cause}: outcome unknown{others}"),
        })
    }

    fn vacate(&mut self, loss: Option<(&str, bool)>) {
        for residence in self.mirrored.drain(..).filter_map(|residence| residence.upgrade()) {
            residence.mirror_for(&self.traffic).vacate(loss);
        }
    }
}

fn clusters_at<'a>(batch: &'a Batch, flight: &Flight, step: u64) -> Option<&'a [u32]> {
    batch.clusters_at(step.checked_sub(flight.lot.as_ref()?.address())?)
}

/// The way between some cells and a batch's place in the GPU.
fn passage(cells: &mut [Cell], flight: &Flight) -> Passage {
    let (pitch, address) = (size_of_val(cells), flight.lot.as_ref().map_or(0, Lot::address));
    Passage { host: Rows::packed(NonNull::from(cells).cast(), 1, pitch), address, pitch }
}
