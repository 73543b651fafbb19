//! A manager, with the host's storage for it and the lock that hands out its turns.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use codelet_core::counter::Counter;
use codelet_core::manager::{self, FrameId, Ledger, Ledgers, Reach, Ready, ReadyQueue, UnitState};
use codelet_core::ring::Receiver;
use codelet_core::window::DEPTH;
use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use smallvec::SmallVec;
use spin::Yield;
use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::meter::Tallies;
use super::wake::Doorbell;
use crate::plan::Plan;

/// A thread's queue and slot are inline. On the heap they would share cache lines with another's.
pub type Manager = manager::Manager<SmallVec<(Reach, Heap), 1>, SmallVec<UnitState, 1>, Accounts>;

pub struct Heap(BinaryHeap<Reverse<Ready>>);

impl Default for Heap {
    /// With room to spare, so that the few entries in use are far from another thread's.
    fn default() -> Self {
        Self(BinaryHeap::with_capacity(64))
    }
}

impl ReadyQueue for Heap {
    #[inline]
    fn push(&mut self, ready: Ready) {
        self.0.push(Reverse(ready));
    }
    #[inline]
    fn pop(&mut self) -> Option<Ready> {
        self.0.pop().map(|ready| ready.0)
    }
    #[inline]
    fn peek(&self) -> Option<Ready> {
        self.0.peek().map(|ready| ready.0)
    }
    #[inline]
    fn count(&self) -> usize {
        self.0.len()
    }
}

/// What a [`Ledger`] borrows.
pub struct Account {
    pub frame: FrameId,
    pub plan: Arc<Plan>,
    pub counters: Vec<Counter>,
    pub round: u32,
    pub depth: u32,
    pub priority: i16,
}

/// The account that was used last is kept apart, since most arrivals are for the same frame.
#[derive(Default)]
pub struct Accounts {
    current: Option<Account>,
    others: HashMap<FrameId, Account>,
}

impl Accounts {
    pub fn open(&mut self, account: Account) {
        let old = self.current.replace(account);
        self.others.extend(old.map(|old| (old.frame, old)));
    }

    pub fn close(&mut self, frame: FrameId) -> Option<Account> {
        self.current
            .take_if(|account| account.frame == frame)
            .or_else(|| self.others.remove(&frame))
    }

    #[cold]
    fn turn_to(&mut self, frame: FrameId) -> Option<()> {
        self.others.remove(&frame).map(|account| self.open(account))
    }
}

impl Ledgers for Accounts {
    #[inline]
    fn get(&mut self, frame: FrameId) -> Option<Ledger<'_>> {
        if self.current.as_ref().is_none_or(|account| account.frame != frame) {
            self.turn_to(frame)?;
        }
        let Account { plan, counters, round, depth, priority, .. } = self.current.as_mut()?;
        let Plan { clusters, terms, .. } = &**plan;
        Some(Ledger {
            clusters,
            terms,
            counters,
            round: *round,
            depth: *depth,
            priority: *priority,
        })
    }
}

/// Set in an offer if the manager could dispatch.
const OWN: u32 = 1 << 31;

struct State {
    manager: Manager,
    /// A deferred release queue from each other seat.
    inboxes: Vec<Receiver<2>>,
}

pub struct Subsystem {
    pub name: Arc<str>,
    /// Its units' indices in the universe.
    pub units: Range<usize>,
    /// The threads, or its own array.
    pub kind: Reach,
    /// Held for a turn, and never while a task runs. Mostly only its own seat takes it.
    state: CachePadded<SpinMutex<State, Yield>>,
    /// Who could take a ready cluster, and [`OWN`], so that lookers leave the lock alone.
    offer: CachePadded<AtomicU32>,
    pub doorbell: Doorbell,
    /// The last sleep for which the doorbell was rung.
    pub rung: CachePadded<AtomicU32>,
    pub tallies: CachePadded<Tallies>,
}

impl Subsystem {
    pub fn new(
        name: String,
        units: Range<usize>,
        (kind, threshold): (Reach, usize),
        inboxes: Vec<Receiver<2>>,
        doorbell: Doorbell,
    ) -> Self {
        let slots =
            vec![UnitState::Idle; if kind == Reach::THREADS { 1 } else { units.len() * DEPTH }];
        let mut manager = Manager::new(slots.into(), units.len(), kind, Accounts::default());
        manager.threshold = threshold;
        let state = SpinMutex::new(State { manager, inboxes }).into();
        let (offer, rung, tallies) = Default::default();
        Self { name: name.into(), units, kind, state, offer, doorbell, rung, tallies }
    }

    #[inline]
    pub fn turn(&self) -> Turn<'_> {
        Turn { state: self.state.lock(), offer: &self.offer }
    }

    pub fn try_turn(&self) -> Option<Turn<'_>> {
        Some(Turn { state: self.state.try_lock()?, offer: &self.offer })
    }

    /// Whether, at the end of its last turn, it had ready clusters for a subsystem of this kind.
    #[inline]
    pub fn has_ready_for(&self, kind: Reach) -> bool {
        // Only a hint: the lock orders the clusters, and the sleep protocol's fences the hint.
        Reach(self.offer.load(Ordering::Relaxed)).meets(kind)
    }

    pub fn has_spare_work(&self) -> bool {
        self.has_ready_for(Reach::ANYWHERE)
    }

    /// Whether, at the end of its last turn, it had a cluster and a slot for it.
    #[inline]
    pub fn can_dispatch(&self) -> bool {
        self.offer.load(Ordering::Relaxed) & OWN != 0
    }
}

/// Exclusive use of a manager. Whoever leaves ready clusters behind must then wake someone.
pub struct Turn<'a> {
    state: SpinMutexGuard<'a, State, Yield>,
    offer: &'a AtomicU32,
}

impl Turn<'_> {
    /// Counts the arrivals that other seats have logged.
    #[inline]
    pub fn collect(&mut self, words: &[AtomicU32]) {
        let State { manager, inboxes } = &mut *self.state;
        for inbox in inboxes {
            manager.walk(inbox, words);
        }
    }

    /// Whether it has any cluster that another could steal.
    #[inline]
    pub fn has_ready(&self) -> bool {
        self.ready_for(Reach::ANYWHERE) > 0
    }
}

impl Deref for Turn<'_> {
    type Target = Manager;

    #[inline]
    fn deref(&self) -> &Manager {
        &self.state.manager
    }
}

impl DerefMut for Turn<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Manager {
        &mut self.state.manager
    }
}

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        let (takers, can_dispatch) = self.offer();
        let offer = takers.0 | if can_dispatch { OWN } else { 0 };
        if self.offer.load(Ordering::Relaxed) != offer {
            self.offer.store(offer, Ordering::Relaxed);
        }
    }
}
