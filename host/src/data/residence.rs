//! Which replicas of one block are valid, and which of them the host lags behind.
//!
//! Each byte's latest value is in the one replica that is *dirty* for it, or else at the host. The
//! graph's edges keep tasks apart, so the lock here guards only the records.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::loan::Rows;
use rstar::{AABB, RTree, RTreeObject};

use super::{HOST, Replica};
use crate::remote::Spread;
use crate::runtime::lock;

/// Beyond so many rectangles, it is cheaper to move the bytes than to keep track.
const MOST_PIECES: usize = 64;

struct Holding {
    replica: Arc<Replica>,
    valid: Vec<Area>,
    /// Within `valid`.
    dirty: Vec<Area>,
}

impl PartialEq for Holding {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.replica, &other.replica)
    }
}

impl RTreeObject for Holding {
    type Envelope = AABB<[f64; 2]>;

    fn envelope(&self) -> Self::Envelope {
        envelope(self.replica.area)
    }
}

/// A little smaller than the area, so that neighbours do not touch.
pub fn envelope(Area { top, bottom, left, right }: Area) -> AABB<[f64; 2]> {
    AABB::from_corners(
        [top as f64 + 0.25, left as f64 + 0.25],
        [bottom as f64 - 0.25, right as f64 - 0.25],
    )
}

fn cut_out(areas: &mut Vec<Area>, hole: Area) {
    if areas.iter().any(|area| area.meet(hole).is_some()) {
        *areas = areas.iter().flat_map(|area| area.minus(hole)).collect();
    }
}

fn overlap(areas: &[Area], area: Area) -> u64 {
    areas.iter().filter_map(|other| other.meet(area)).map(Area::bytes).sum()
}

pub struct Residence {
    host: Rows,
    /// How many holdings there are. A task's edges order it after any that concern it.
    count: AtomicUsize,
    holdings: Mutex<Option<RTree<Holding>>>,
    /// Its copies on machines. A block that has these has no replicas, since arrays get only jobs.
    pub spread: Option<Arc<Spread>>,
}

// SAFETY: `host` is plain data, and is written only where nothing else may use it; see `new`.
unsafe impl Send for Residence {}
// SAFETY: as above.
unsafe impl Sync for Residence {}

impl Residence {
    /// # Safety
    /// The host's rows are valid while anything is dirty, and writable if anything is adopted.
    /// Nothing uses any of them without first bringing them home, in the mode of that use.
    pub unsafe fn new(host: Rows, is_spread: bool) -> Arc<Self> {
        let spread = is_spread.then(Arc::default);
        Arc::new(Self { host, count: AtomicUsize::new(0), holdings: Mutex::default(), spread })
    }

    /// Calls `change`, unless nothing is held.
    #[inline]
    fn with<R: Default>(&self, area: Area, change: impl FnOnce(&mut RTree<Holding>) -> R) -> R {
        // Acquire: pairs with `with_lock`.
        if self.count.load(Ordering::Acquire) == 0 || area.bytes() == 0 {
            return R::default();
        }
        self.with_lock(change)
    }

    fn with_lock<R>(&self, change: impl FnOnce(&mut RTree<Holding>) -> R) -> R {
        let mut holdings = lock(&self.holdings);
        let holdings = holdings.get_or_insert_default();
        let outcome = change(holdings);
        if self.count.load(Ordering::Relaxed) != holdings.size() {
            // Release: no edge orders an eviction's write-back before the host's next use.
            self.count.store(holdings.size(), Ordering::Release);
        }
        outcome
    }

    /// Makes an area fit for the host to use in this mode.
    #[inline]
    pub fn bring_home(&self, area: Area, mode: Mode) {
        self.with(area, |holdings| {
            if mode != Mode::Overwrite {
                self.clean(holdings, area);
            }
            if mode.writes() {
                self.invalidate(holdings, area);
            }
        });
    }

    /// The same, from other machines too. It fails if one that has the only copy is lost.
    #[inline]
    pub fn fetch(&self, area: Area, mode: Mode) -> Result<(), String> {
        self.bring_home(area, mode);
        // SAFETY: `new`'s caller's.
        self.spread.as_ref().map_or(Ok(()), |it| unsafe { it.bring_home(self.host, area, mode) })
    }

    pub fn fetch_all(&self) -> Result<(), String> {
        self.fetch(self.host.area(), Mode::Read)
    }

    fn clean(&self, holdings: &mut RTree<Holding>, area: Area) {
        for holding in holdings.locate_in_envelope_intersecting_mut(envelope(area)) {
            self.write_back(holding, area);
            if holding.dirty.len() > MOST_PIECES {
                self.write_back(holding, holding.replica.area);
            }
        }
    }

    fn write_back(&self, Holding { replica, dirty, .. }: &mut Holding, area: Area) {
        for piece in dirty.iter().filter_map(|dirty| dirty.meet(area)) {
            let depot = &replica.lot.depot;
            let start = depot.traffic.tracer.now();
            // SAFETY: the host's bytes are out of date, so nothing uses them. The replica is filled.
            unsafe {
                super::copy(replica.rows(piece), self.host.part(piece), depot.meets_device(None))
            };
            depot.traffic.count_since(start, depot.place, HOST, piece.bytes() as usize);
        }
        cut_out(dirty, area);
    }

    fn invalidate(&self, holdings: &mut RTree<Holding>, area: Area) {
        let mut spent = Vec::new();
        for holding in holdings.locate_in_envelope_intersecting_mut(envelope(area)) {
            cut_out(&mut holding.valid, area);
            cut_out(&mut holding.dirty, area);
            if !(1..=MOST_PIECES).contains(&holding.valid.len()) {
                spent.push(holding.replica.clone());
            }
        }
        spent.into_iter().for_each(|replica| self.remove(holdings, replica));
    }

    fn remove(&self, holdings: &mut RTree<Holding>, replica: Arc<Replica>) {
        let (area, like) =
            (replica.area, Holding { replica, valid: Vec::new(), dirty: Vec::new() });
        if let Some(mut holding) = holdings.remove(&like) {
            self.write_back(&mut holding, area);
        }
    }

    /// A replica at `place` that is valid for all of an area, or will be once it is filled.
    pub fn find(&self, area: Area, place: usize) -> Option<Arc<Replica>> {
        self.with(area, |holdings| {
            let mut near = holdings.locate_in_envelope_intersecting(envelope(area));
            let will_do = |holding: &&Holding| {
                holding.replica.lot.depot.place == place
                    && overlap(&holding.valid, area) == area.bytes()
            };
            near.find(will_do).map(|holding| holding.replica.clone())
        })
    }

    /// An array that has the only copy of some of an area.
    pub fn keeper(&self, area: Area) -> Option<usize> {
        self.with(area, |holdings| {
            let mut near = holdings.locate_in_envelope_intersecting(envelope(area));
            Some(near.find(|holding| overlap(&holding.dirty, area) > 0)?.replica.lot.depot.place)
        })
    }

    /// The bytes of an area that `place` lacks.
    pub fn missing(&self, area: Area, place: usize) -> u64 {
        let held = self.with(area, |holdings| {
            let near = holdings.locate_in_envelope_intersecting(envelope(area)).take(MOST_PIECES);
            let held = near.map(|holding| match place {
                HOST => overlap(&holding.dirty, area),
                _ if place == holding.replica.lot.depot.place => overlap(&holding.valid, area),
                _ => 0,
            });
            held.sum()
        });
        if place == HOST { held } else { area.bytes().saturating_sub(held) }
    }

    /// Calls `fetch` with pieces that make up an area, and where each is best taken from for
    /// `place`: there, another array, or the host.
    pub fn gather(
        &self,
        area: Area,
        place: usize,
        mut fetch: impl FnMut(Area, Rows, Option<Arc<Replica>>),
    ) {
        let rest = self.with(area, |holdings| {
            if holdings.locate_in_envelope_intersecting(envelope(area)).nth(MOST_PIECES).is_some() {
                self.clean(holdings, area);
                return None;
            }
            let near = || holdings.locate_in_envelope_intersecting(envelope(area));
            let is_there =
                |it: &&Holding| it.replica.lot.depot.place == place && it.replica.is_filled();
            let there = near().filter(is_there).map(|holding| (holding, &holding.valid));
            let mut rest = vec![area];
            for (Holding { replica, .. }, offers) in
                there.chain(near().map(|holding| (holding, &holding.dirty)))
            {
                for &offer in offers {
                    let pieces = rest.iter().filter_map(|piece| piece.meet(offer));
                    pieces
                        .for_each(|piece| fetch(piece, replica.rows(piece), Some(replica.clone())));
                    cut_out(&mut rest, offer);
                }
            }
            Some(rest)
        });
        let pieces = rest.as_deref().unwrap_or(std::slice::from_ref(&area)).iter();
        pieces
            .filter(|piece| piece.bytes() > 0)
            .for_each(|&piece| fetch(piece, self.host.part(piece), None));
    }

    /// Lists a replica of bytes that are also elsewhere.
    pub fn list(&self, replica: Arc<Replica>) {
        let (area, place) = (replica.area, replica.lot.depot.place);
        // A loop would otherwise leave a copy each time round, for a border that never changes.
        let is_replaced = |old: &&Holding| {
            old.replica.lot.depot.place == place
                && old.dirty.is_empty()
                && old.valid.iter().all(|&valid| area.contains(valid))
        };
        self.with_lock(|holdings| {
            let near = holdings.locate_in_envelope_intersecting(envelope(area));
            let spent: Vec<_> = near.filter(is_replaced).map(|old| old.replica.clone()).collect();
            spent.into_iter().for_each(|replica| self.remove(holdings, replica));
            holdings.insert(Holding { valid: vec![area], dirty: Vec::new(), replica });
        });
    }

    /// Makes what a task has written the only valid copy.
    pub fn adopt(&self, replica: Arc<Replica>) {
        let area = replica.area;
        self.with_lock(|holdings| {
            self.invalidate(holdings, area);
            holdings.insert(Holding { replica, valid: vec![area], dirty: vec![area] });
        });
    }

    /// Gives up a replica, after bringing home what only it has.
    pub fn evict(&self, replica: Arc<Replica>) {
        self.with_lock(|holdings| self.remove(holdings, replica));
    }

    /// Gives up every replica, since the block is about to go.
    pub fn close(&self) {
        // With the lock, which an eviction may hold while it writes.
        drop(self.with_lock(std::mem::take));
        self.spread.iter().for_each(|spread| spread.close());
    }
}
