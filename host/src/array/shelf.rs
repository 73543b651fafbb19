//! An array's memory for buffers, as a cache: what no job is using makes room, oldest first.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use codelet_core::area::Area;

use crate::data::{Depot, Lot, Replica, Residence};

pub struct Shelf {
    pub depot: Arc<Depot>,
    /// The replicas that have been listed. Many will have gone since.
    listed: VecDeque<(Weak<Replica>, Weak<Residence>)>,
    /// How long that may get before it is weeded.
    longest: usize,
    serial: u32,
    /// How many it has evicted, since this was last taken.
    pub evictions: u64,
}

impl Shelf {
    pub fn new(depot: Arc<Depot>) -> Self {
        // So near the wrap that most programs try it.
        Self { depot, listed: VecDeque::new(), longest: 64, serial: u32::MAX - 2, evictions: 0 }
    }

    /// `None` if what is in use leaves no room.
    pub fn allocate(&mut self, size: usize) -> Option<Lot> {
        // Each gets a second chance if it has been used.
        let mut turns = 2 * self.listed.len();
        loop {
            if let Some(lot) = self.depot.allocate(size) {
                return Some(lot);
            }
            turns = turns.checked_sub(1)?;
            self.evict_oldest(|replica| {
                Arc::strong_count(replica) <= 2 && !replica.is_fresh.swap(false, Relaxed)
            });
        }
    }

    pub fn allocate_replica(&mut self, area: Area) -> Option<Arc<Replica>> {
        self.serial = self.serial.checked_add(1).unwrap_or(1);
        Some(Replica::new(self.allocate(area.bytes() as usize)?, area, self.serial))
    }

    /// Notes a replica that `residence` now lists.
    pub fn track(&mut self, replica: &Arc<Replica>, residence: &Arc<Residence>) {
        if self.listed.len() >= self.longest {
            self.listed.retain(|(replica, _)| replica.strong_count() > 0);
            self.longest = 64 + 2 * self.listed.len();
        }
        self.listed.push_back((Arc::downgrade(replica), Arc::downgrade(residence)));
    }

    /// Evicts everything.
    pub fn empty(&mut self) {
        (0..self.listed.len()).for_each(|_| self.evict_oldest(|_| true));
    }

    /// `may_go` sees two references to a replica that is only listed.
    fn evict_oldest(&mut self, may_go: impl FnOnce(&Arc<Replica>) -> bool) {
        let Some(oldest) = self.listed.pop_front() else { return };
        let Some((replica, residence)) = oldest.0.upgrade().zip(oldest.1.upgrade()) else { return };
        if may_go(&replica) {
            residence.evict(replica);
            self.evictions += 1;
        } else {
            self.listed.push_back(oldest);
        }
    }
}
