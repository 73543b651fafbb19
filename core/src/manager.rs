//! The scheduler: a state machine with no I/O, clock or threads of its own.
//!
//! Each subsystem has a manager. It owns the counters of the clusters whose home it is, a queue of
//! ready clusters, and the state of each of its units' slots. A thread has one slot, and a unit
//! behind a mailbox a few, so that its next task's data can come while it works. A state goes round:
//!
//! 1. `Idle` to `Running`, in [`Manager::dispatch`];
//! 2. `Running` to `Finished`, in [`Manager::finish`], if the cluster is taken back;
//! 3. either of those to `Idle`, in [`Manager::retire`].
//!
//! Whoever has exclusive access takes the manager's *turn*. That need not be its own unit, which is
//! why a long task strands neither the ready queue nor the releases that wait to be counted.

pub mod lines;

use core::ops::DerefMut;

use crate::counter::Counter;
use crate::memory::Memory;
use crate::ring::{Receiver, Ring, Sender};
use crate::window::DEPTH;

/// Names one run of one graph.
pub type FrameId = u32;

/// Who can run a cluster: any set of the host's threads and the arrays, or one unit of its home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach(pub u32);

impl Reach {
    /// No subsystem.
    pub const NOWHERE: Self = Self(0);
    /// The host's threads.
    pub const THREADS: Self = Self(1);
    /// Every subsystem.
    pub const ANYWHERE: Self = Self((1 << Self::UNIT_SHIFT) - 1);
    const UNIT_SHIFT: u32 = 24;

    /// The array with this index.
    pub const fn array(index: usize) -> Self {
        Self(2 << index)
    }

    /// Only the unit with this index, at the cluster's home.
    pub const fn pinned(unit: usize) -> Self {
        Self((unit as u32 + 1) << Self::UNIT_SHIFT)
    }

    /// The unit, if it is pinned to one.
    #[inline]
    pub fn unit(self) -> Option<usize> {
        ((self.0 >> Self::UNIT_SHIFT) as usize).checked_sub(1)
    }

    /// Whether they have a subsystem in common.
    #[inline]
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 & Self::ANYWHERE.0 != 0
    }
}

impl core::ops::BitOr for Reach {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a manager needs to know of a cluster: codelets that run in order on one unit.
#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    /// Its counter's index among those at its home.
    pub counter: u32,
    /// The subsystem that counts its dependencies, and runs it unless it is stolen.
    pub home: u16,
    /// Within a frame and a priority, the lowest goes first.
    pub rank: u16,
}

/// What else there may be to say of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// Who can run it.
    pub reach: Reach,
    /// The highest goes first.
    pub priority: i16,
}

impl Default for Terms {
    #[inline]
    fn default() -> Self {
        Self { reach: Reach::THREADS, priority: 0 }
    }
}

/// An arrival at a cluster's counter, as it travels through a deferred release queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId {
    /// The cluster's index in its frame.
    pub cluster: u32,
    /// Its frame.
    pub frame: FrameId,
}

/// A deferred release queue: how a unit reports arrivals to counters that it cannot reach.
pub type ReleaseQueue = Ring<2>;

impl ClusterId {
    /// Logs an arrival at this cluster. Returns `false` if the queue is full.
    #[inline]
    pub fn release(self, queue: &Sender<2>, memory: &(impl Memory + ?Sized)) -> bool {
        queue.send(memory, [self.cluster, self.frame]).is_ok()
    }
}

/// A cluster whose dependencies have all arrived. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ready {
    /// By priority; then deeper frames first, so that recursion finishes what it has opened; then
    /// by rank.
    turn: u64,
    /// Which cluster.
    pub id: ClusterId,
}

/// Storage for ready clusters. It must have room for all that can be ready at once.
pub trait ReadyQueue: Default {
    /// Adds a cluster.
    fn push(&mut self, ready: Ready);
    /// Removes the least cluster.
    fn pop(&mut self) -> Option<Ready>;
    /// The least cluster.
    fn peek(&self) -> Option<Ready>;
    /// How many clusters wait.
    fn count(&self) -> usize;
}

impl<const N: usize> ReadyQueue for heapless::BinaryHeap<Ready, heapless::binary_heap::Min, N> {
    fn push(&mut self, ready: Ready) {
        self.push(ready).expect("the ready queue has room for every cluster");
    }
    fn pop(&mut self) -> Option<Ready> {
        self.pop()
    }
    fn peek(&self) -> Option<Ready> {
        self.peek().copied()
    }
    fn count(&self) -> usize {
        self.len()
    }
}

/// One manager's share of an open frame.
#[derive(Debug)]
pub struct Ledger<'a> {
    /// All the frame's clusters. The last is its exit.
    pub clusters: &'a [Cluster],
    /// The counters of those whose home this is.
    pub counters: &'a mut [Counter],
    /// How many frames have used these counters, this one included.
    pub round: u32,
    /// The terms of all the frame's clusters, or none if they all have the default.
    pub terms: &'a [Terms],
    /// How many procedures enclose the frame.
    pub depth: u32,
    /// What is added to its clusters' priorities.
    pub priority: i16,
}

/// Storage for the ledgers of open frames.
pub trait Ledgers {
    /// The ledger of a frame, unless it has been closed.
    fn get(&mut self, frame: FrameId) -> Option<Ledger<'_>>;
}

/// An entry of the state array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitState {
    /// Can be given a cluster.
    Idle,
    /// Has this cluster.
    Running(ClusterId),
    /// Answers for this cluster no longer, but is not yet free.
    Finished(ClusterId),
}

/// A cluster that has been given to a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// The slot. Its unit is this, modulo the number of units.
    pub slot: usize,
    /// The cluster, as it can be [queued](Manager::queue) again.
    pub ready: Ready,
    /// Who can run it.
    pub reach: Reach,
}

/// How many ready clusters a thief chooses among, for each that it takes.
const CHOICE: usize = 8;

/// A bit for each unit, so that no step looks at them one by one.
type Units = u64;

/// The most units that one manager has.
pub const MOST_UNITS: usize = Units::BITS as usize;

/// One subsystem's manager, in the storage that it is given.
#[derive(Debug)]
pub struct Manager<S, U, L> {
    /// One queue for each [`Reach`] that has been seen, so that a thief finds what it can run.
    /// Those of pinned clusters come last, by unit.
    queues: S,
    /// How many queues come before those.
    unpinned: usize,
    /// The units that have such a queue, and those whose queue is not empty.
    pins: Units,
    awaited: Units,
    slots: U,
    units: usize,
    /// For each `n`, the units with more than `n` slots in use. A lone slot has no need of it.
    loaded: [Units; DEPTH],
    /// Which subsystem this is, or [`Reach::THREADS`].
    kind: Reach,
    /// How many of its slots each unit may have in use.
    pub depth: usize,
    /// It steals while it has fewer ready clusters than this for each idle unit.
    pub threshold: usize,
    /// The counters.
    pub ledgers: L,
}

impl<Q, S, U, L> Manager<S, U, L>
where
    Q: ReadyQueue,
    S: Default + DerefMut<Target = [(Reach, Q)]> + Extend<(Reach, Q)>,
    U: DerefMut<Target = [UnitState]>,
    L: Ledgers,
{
    /// A manager of `units` units, which share `slots` equally. All the slots are idle.
    ///
    /// # Panics
    /// With more than [`MOST_UNITS`] units, or more than [`DEPTH`] slots for each.
    pub fn new(slots: U, units: usize, kind: Reach, ledgers: L) -> Self {
        assert!((1..=MOST_UNITS).contains(&units) && slots.len() <= units * DEPTH);
        let (queues, unpinned, pins, awaited, loaded) = Default::default();
        let (depth, threshold) = (1, 1);
        Self {
            queues,
            unpinned,
            pins,
            awaited,
            slots,
            units,
            loaded,
            kind,
            depth,
            threshold,
            ledgers,
        }
    }

    /// Counts an arrival, and queues the cluster if it was the last. One for a closed frame is
    /// dropped.
    #[inline]
    pub fn arrive(&mut self, id: ClusterId) {
        let Some(ledger) = self.ledgers.get(id.frame) else { return };
        let cluster = ledger.clusters[id.cluster as usize];
        if ledger.counters[cluster.counter as usize].arrive(ledger.round) {
            let terms = ledger.terms.get(id.cluster as usize).copied().unwrap_or_default();
            let lateness = i16::MAX.abs_diff(terms.priority.saturating_add(ledger.priority));
            let turn = u64::from(lateness) << 48
                | u64::from(!ledger.depth) << 16
                | u64::from(cluster.rank);
            // An exit goes before everything, since it frees its frame.
            let is_exit = id.cluster as usize + 1 == ledger.clusters.len();
            self.queue(terms.reach, Ready { turn: if is_exit { 0 } else { turn }, id });
        }
    }

    /// Queues a cluster that is ready, and that this manager's units can run.
    #[inline]
    pub fn queue(&mut self, reach: Reach, ready: Ready) {
        match self.queues[..self.unpinned].iter_mut().find(|(known, _)| *known == reach) {
            Some((_, queue)) => queue.push(ready),
            None => self.queue_pinned_or_new(reach, ready),
        }
    }

    #[inline(never)]
    fn queue_pinned_or_new(&mut self, reach: Reach, ready: Ready) {
        let pin = reach.unit().map_or(0, |unit| 1 << unit);
        let at = reach.unit().map_or(self.unpinned, |unit| self.pinned_queue(unit));
        if self.pins & pin == 0 {
            self.queues.extend([(reach, Q::default())]);
            (at + 1..self.queues.len()).rev().for_each(|later| self.queues.swap(later - 1, later));
            self.unpinned += usize::from(pin == 0);
        }
        (self.pins, self.awaited) = (self.pins | pin, self.awaited | pin);
        self.queues[at].1.push(ready);
    }

    /// Where a unit's own queue is, or would be.
    fn pinned_queue(&self, unit: usize) -> usize {
        self.unpinned + (self.pins & ((1 << unit) - 1)).count_ones() as usize
    }

    /// Counts the arrivals logged in a deferred release queue.
    #[inline]
    pub fn walk(&mut self, queue: &Receiver<2>, memory: &(impl Memory + ?Sized)) {
        while let Some([cluster, frame]) = queue.receive(memory) {
            self.arrive(ClusterId { cluster, frame });
        }
    }

    /// Gives the most urgent ready cluster to the least loaded unit that can run it.
    #[inline]
    pub fn dispatch(&mut self) -> Option<Dispatch> {
        let ([state], 0) = (&mut *self.slots, self.awaited) else {
            return self.dispatch_to_least_loaded();
        };
        let queues = &mut self.queues[..self.unpinned];
        let (reach, queue) = most_urgent(queues, |_| *state == UnitState::Idle)?;
        let ready = queue.pop()?;
        *state = UnitState::Running(ready.id);
        Some(Dispatch { slot: 0, ready, reach: *reach })
    }

    #[inline(never)]
    fn dispatch_to_least_loaded(&mut self) -> Option<Dispatch> {
        let suited = self.suited();
        let mut by_load = (0..self.room()).map(|load| suited & !self.loaded(load));
        let unit = by_load.find(|&units| units != 0)?.trailing_zeros() as usize;
        let slot = self.idle_slot(unit)?;
        let own = (self.awaited >> unit & 1 == 1).then(|| self.pinned_queue(unit));
        let choice = (0..self.unpinned).chain(own);
        let (_, at) = choice.filter_map(|at| Some((self.queues[at].1.peek()?, at))).min()?;
        let (reach, ready) = self.pop_from(at)?;
        self.slots[slot] = UnitState::Running(ready.id);
        self.note_load(unit);
        Some(Dispatch { slot, ready, reach })
    }

    /// Moves the cluster that has just been given to `slot` to a unit that has its data, if that
    /// has no more to do. Returns the slot that has it now.
    pub fn prefer(&mut self, slot: usize, unit: usize) -> usize {
        let is_as_free = self.load(unit) < self.load(slot % self.units);
        let other = self.idle_slot(unit).filter(|_| is_as_free).unwrap_or(slot);
        self.slots.swap(slot, other);
        [slot % self.units, unit].into_iter().for_each(|unit| self.note_load(unit));
        other
    }

    /// Notes that a slot's cluster has been taken from it.
    pub fn finish(&mut self, slot: usize) {
        if let UnitState::Running(id) = self.slots[slot] {
            self.slots[slot] = UnitState::Finished(id);
        }
    }

    /// Frees a slot for its next cluster.
    #[inline]
    pub fn retire(&mut self, slot: usize) {
        self.set(slot, UnitState::Idle);
    }

    /// Changes which cluster a slot answers for, when its frame is planned anew.
    pub fn reassign(&mut self, slot: usize, id: ClusterId) {
        self.set(slot, UnitState::Running(id));
    }

    /// The state array.
    #[inline]
    pub fn slots(&self) -> &[UnitState] {
        &self.slots
    }

    /// How many ready clusters it has, pinned ones included.
    pub fn ready(&self) -> usize {
        self.queues.iter().map(|(_, queue)| queue.count()).sum()
    }

    /// How many of its ready clusters a subsystem of this kind could take.
    #[inline]
    pub fn ready_for(&self, kind: Reach) -> usize {
        let queues = self.queues[..self.unpinned].iter().filter(|(reach, _)| reach.meets(kind));
        queues.map(|(_, queue)| queue.count()).sum()
    }

    /// Who could take one of its ready clusters, and whether it could dispatch one itself.
    #[inline]
    pub fn offer(&self) -> (Reach, bool) {
        if let ([(reach, queue)], &[state]) = (&*self.queues, &*self.slots) {
            let takers = Reach(if queue.count() > 0 { reach.0 & Reach::ANYWHERE.0 } else { 0 });
            return (takers, queue.count() > 0 && state == UnitState::Idle);
        }
        self.offer_of_many()
    }

    #[inline(never)]
    fn offer_of_many(&self) -> (Reach, bool) {
        let queues = self.queues[..self.unpinned].iter().filter(|(_, queue)| queue.count() > 0);
        let takers = queues.fold(Reach::NOWHERE, |takers, &(reach, _)| takers | reach);
        let full = self.room().checked_sub(1).map_or(Units::MAX, |most| self.loaded(most));
        (takers, self.suited() & !full != 0)
    }

    /// Whether the ready queue is below the threshold for stealing.
    #[inline]
    pub fn is_hungry(&self) -> bool {
        self.ready_for(self.kind) < self.threshold.saturating_mul(self.idle_units().max(1))
    }

    /// How many clusters this manager would take from `victim`: half the difference between what
    /// it has, and what the other can spare of the work that it can run.
    pub fn share_of(&self, victim: &Self) -> usize {
        // An array keeps what its idle units are about to start. An idle thread keeps nothing: it
        // may be asleep, or off its core.
        let kept = if victim.kind == Reach::THREADS { 0 } else { victim.idle_units() };
        victim.ready_for(self.kind).saturating_sub(kept + self.ready_for(self.kind)).div_ceil(2)
    }

    /// Takes the most urgent cluster that this manager's units can run, `count` times.
    pub fn steal(&mut self, victim: &mut Self, count: usize) {
        let kind = self.kind;
        let stolen = core::iter::from_fn(|| victim.pop_for(kind));
        stolen.take(count).for_each(|(reach, ready)| self.queue(reach, ready));
    }

    /// Like [`steal`](Self::steal) for one cluster: the cheapest of the most urgent few.
    pub fn steal_cheapest(&mut self, victim: &mut Self, cost: impl Fn(ClusterId) -> i64) {
        let choice = core::iter::from_fn(|| victim.pop_for(self.kind));
        let choice: heapless::Vec<_, CHOICE> = choice.take(CHOICE).collect();
        let cheapest = choice.iter().map(|(_, ready)| ready.id).min_by_key(|&id| cost(id));
        for (reach, ready) in choice {
            if Some(ready.id) == cheapest { &mut *self } else { &mut *victim }.queue(reach, ready);
        }
    }

    /// Empties the ready queues.
    pub fn drain(&mut self) -> impl Iterator<Item = (Reach, Ready)> {
        core::iter::from_fn(|| {
            let heads = self.queues.iter().enumerate();
            let (_, at) = heads.filter_map(|(at, (_, queue))| Some((queue.peek()?, at))).min()?;
            self.pop_from(at)
        })
    }

    /// How many of a unit's slots are in use.
    #[inline]
    pub fn load(&self, unit: usize) -> usize {
        let own = self.slots[unit..].iter().step_by(self.units);
        own.filter(|&&state| state != UnitState::Idle).count()
    }

    #[inline]
    fn idle_slot(&self, unit: usize) -> Option<usize> {
        (unit..self.slots.len())
            .step_by(self.units)
            .find(|&slot| self.slots[slot] == UnitState::Idle)
    }

    #[inline]
    fn idle_units(&self) -> usize {
        self.units - self.loaded(0).count_ones() as usize
    }

    /// How many slots each unit may have in use.
    fn room(&self) -> usize {
        self.depth.min(self.slots.len() / self.units)
    }

    /// The units with more than `load` slots in use.
    #[inline]
    fn loaded(&self, load: usize) -> Units {
        match *self.slots {
            [state] => Units::from(load == 0 && state != UnitState::Idle),
            _ => self.loaded[load],
        }
    }

    #[inline]
    fn set(&mut self, slot: usize, state: UnitState) {
        self.slots[slot] = state;
        if self.slots.len() > 1 {
            self.note_load(slot % self.units);
        }
    }

    #[inline(never)]
    fn note_load(&mut self, unit: usize) {
        let load = self.load(unit);
        for (least, units) in self.loaded.iter_mut().enumerate() {
            *units = *units & !(1 << unit) | Units::from(load > least) << unit;
        }
    }

    /// The units that could run a ready cluster, if they had room.
    fn suited(&self) -> Units {
        let suits_all = self.queues[..self.unpinned].iter().any(|(_, queue)| queue.count() > 0);
        if suits_all { Units::MAX >> (MOST_UNITS - self.units) } else { self.awaited }
    }

    fn pop_from(&mut self, at: usize) -> Option<(Reach, Ready)> {
        let (reach, queue) = &mut self.queues[at];
        let ready = queue.pop()?;
        if let Some(unit) = reach.unit().filter(|_| queue.count() == 0) {
            self.awaited &= !(1 << unit);
        }
        Some((*reach, ready))
    }

    /// Removes the most urgent cluster that another subsystem of this kind can run.
    #[inline]
    fn pop_for(&mut self, kind: Reach) -> Option<(Reach, Ready)> {
        let queues = &mut self.queues[..self.unpinned];
        let (reach, queue) = most_urgent(queues, |reach| reach.meets(kind))?;
        Some((*reach, queue.pop()?))
    }
}

/// Of the queues whose reach will do, the one to take from. It is empty only if they all are.
#[inline]
fn most_urgent<Q: ReadyQueue>(
    queues: &mut [(Reach, Q)],
    will_do: impl Fn(Reach) -> bool,
) -> Option<&mut (Reach, Q)> {
    match queues {
        [only] => Some(only).filter(|(reach, _)| will_do(*reach)),
        queues => (queues.iter_mut())
            .filter(|(reach, queue)| will_do(*reach) && queue.count() > 0)
            .min_by_key(|(_, queue)| queue.peek()),
    }
}
