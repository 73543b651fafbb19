//! The host's record of which machines have which parts of one buffer.
//!
//! Jobs are sent ahead of their dependencies, so there are two views. *Latest* is the buffer as it
//! will be when every job that has been sent has run, and the next job is told to read from that.
//! *Committed* has only what jobs have written and the host has accepted, in the graph's order. The
//! host reads from that, and after a failure it is all that counts.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::loan::Rows;
use rstar::{AABB, RTree, RTreeObject};

use super::bytes::unpack;
use super::letter::{Id, Letter};
use super::mesh::{Haste, Link};
use crate::data::envelope;
use crate::runtime::lock;

/// The most that a fetch has on its way, since that is held twice.
const FETCHED_AT_ONCE: u64 = 32 << 20;

/// The host's hold on a stock, which is freed with it.
pub struct Stock {
    pub link: Arc<Link>,
    pub id: Id,
    pub area: Area,
    /// The job whose end its coming proves, or 0.
    pub maker: Id,
    /// Its bytes that are in the committed view, and how few it takes to trim it.
    valid: AtomicU64,
    trim_below: AtomicU64,
}

impl Stock {
    pub fn new(link: &Arc<Link>, id: Id, area: Area, maker: Id) -> Arc<Self> {
        let [valid, trim_below] = [area.bytes(), area.bytes() / 4 * 3].map(AtomicU64::new);
        Arc::new(Self { link: link.clone(), id, area, maker, valid, trim_below })
    }

    pub fn lost(&self) -> String {
        let cause = self.link.loss().unwrap_or("its link is closing");
        format!("the only copy of its data was on {}, which is lost: {cause}", self.link.name)
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        Letter::Free(self.id).post(&self.link, Haste::Soon);
    }
}

/// A rectangle for which a stock is valid.
#[derive(Clone)]
struct Patch {
    area: Area,
    stock: Arc<Stock>,
    /// In the latest view, whether it was written there. In the committed, whether the host lacks it.
    is_sole: bool,
}

impl RTreeObject for Patch {
    type Envelope = AABB<[f64; 2]>;

    fn envelope(&self) -> Self::Envelope {
        envelope(self.area)
    }
}

#[derive(Clone, Default)]
struct View(RTree<Patch>);

impl View {
    /// The parts of patches that lie in an area.
    fn within(&self, area: Area) -> impl Iterator<Item = (Area, &Patch)> {
        let near = self.0.locate_in_envelope_intersecting(envelope(area));
        near.filter_map(move |patch| Some((patch.area.meet(area)?, patch)))
    }

    /// Takes an area out of the patches that are chosen, and returns what it took.
    fn cut(&mut self, hole: Area, is_chosen: impl Fn(&Patch) -> bool) -> Vec<Patch> {
        let mut taken = Vec::from_iter(self.0.drain_in_envelope_intersecting(envelope(hole)));
        taken.retain_mut(|patch| {
            let Some(area) = patch.area.meet(hole).filter(|_| is_chosen(patch)) else {
                return (self.0.insert(patch.clone()), false).1;
            };
            patch.area.minus(hole).for_each(|area| self.0.insert(Patch { area, ..patch.clone() }));
            patch.area = area;
            true
        });
        taken
    }
}

#[derive(Default)]
struct Views {
    latest: View,
    committed: View,
    /// Whether `latest` has the work of jobs that did not run.
    is_spoilt: bool,
}

impl Views {
    /// Takes an area out of the committed view, and lets go of what that leaves unused.
    fn supersede(&mut self, area: Area) {
        for Patch { area, stock, .. } in self.committed.cut(area, |_| true) {
            let valid = stock.valid.fetch_sub(area.bytes(), Ordering::Relaxed) - area.bytes();
            if valid == 0 || valid >= stock.trim_below.load(Ordering::Relaxed) {
                continue;
            }
            stock.trim_below.store(valid / 4 * 3, Ordering::Relaxed);
            let own = self.committed.within(stock.area).filter(|(_, it)| it.stock.id == stock.id);
            let hull = own.map(|(area, _)| area).reduce(|one, other| Area {
                top: one.top.min(other.top),
                bottom: one.bottom.max(other.bottom),
                left: one.left.min(other.left),
                right: one.right.max(other.right),
            });
            hull.inspect(|&hull| Letter::Trim(stock.id, hull).post(&stock.link, Haste::Soon));
        }
    }
}

/// Which machine each tile of a buffer belongs on.
pub struct Homes {
    /// The row and the byte at which the first tile starts, and the size of each.
    pub corner: [u64; 2],
    pub tile: [u64; 2],
    pub of_tile: Box<dyn Fn(usize, usize) -> usize + Send + Sync>,
}

impl Homes {
    /// The home of the byte at a row and an offset.
    fn at(&self, row: u64, byte: u64) -> usize {
        let (row, byte) = (row.saturating_sub(self.corner[0]), byte.saturating_sub(self.corner[1]));
        (self.of_tile)((row / self.tile[0]) as usize, (byte / self.tile[1]) as usize)
    }

    /// The home of an area's first tile.
    pub fn of(&self, area: Area) -> usize {
        self.at(area.top, area.left)
    }

    /// Whether its corners and its middle all have that home.
    pub fn is_one(&self, area: Area) -> bool {
        let marks = |start: u64, end: u64, step: u64| {
            [start, start + step, start.midpoint(end), end - 1].map(|at| at.min(end - 1))
        };
        let bytes = marks(area.left, area.right, self.tile[1]);
        let rows = marks(area.top, area.bottom, self.tile[0]);
        rows.iter().all(|&row| bytes.iter().all(|&byte| self.at(row, byte) == self.of(area)))
    }
}

/// Where a job is to get some bytes.
pub enum Origin {
    Stock(Arc<Stock>),
    Host,
    Zeros,
}

#[derive(Default)]
pub struct Spread {
    views: Mutex<Views>,
    /// Whether either view has ever had anything. A task's edges order it after any that concern it.
    is_used: AtomicBool,
    /// Whether the host's own bytes are all still zeros.
    pub is_blank: AtomicBool,
    /// Held while bytes come home, so that two readers do not both write them.
    fetching: Mutex<()>,
    pub homes: OnceLock<Homes>,
}

impl Spread {
    /// Makes an area fit for the host to use in this mode. It waits for other machines' envoys, which
    /// wait for nothing.
    ///
    /// # Safety
    /// `host` is the buffer, and nothing else uses what is out of date in it.
    pub unsafe fn bring_home(&self, host: Rows, area: Area, mode: Mode) -> Result<(), String> {
        if self.is_used.load(Ordering::Relaxed) && area.bytes() > 0 {
            if mode != Mode::Overwrite {
                // SAFETY: the caller's.
                unsafe { self.fetch(host, area) }?;
            }
            if mode.writes() {
                let views = &mut *lock(&self.views);
                views.latest.cut(area, |_| true);
                views.supersede(area);
            }
        }
        if mode.writes() {
            self.is_blank.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    unsafe fn fetch(&self, host: Rows, area: Area) -> Result<(), String> {
        let lacking = || {
            let views = lock(&self.views);
            let lacking = views.committed.within(area).filter(|(_, patch)| patch.is_sole);
            Vec::from_iter(lacking.map(|(area, patch)| (area, patch.stock.clone())))
        };
        if lacking().is_empty() {
            return Ok(());
        }
        let _alone = lock(&self.fetching);
        self.is_blank.store(false, Ordering::Relaxed);
        let lacking = lacking();
        let (mut pieces, mut outcome) = (lacking.iter().peekable(), Ok(()));
        while pieces.peek().is_some() {
            let (mut asked, mut bytes) = (Vec::new(), 0);
            while let Some((area, stock)) = pieces.next_if(|_| bytes < FETCHED_AT_ONCE) {
                asked.push((area, stock, stock.link.ask(Letter::Fetch(stock.id, *area).encode())));
                bytes += area.bytes();
            }
            for (&area, stock, answer) in asked {
                // What the other machines have still comes home.
                let Ok(bytes) = answer.recv() else {
                    outcome = Err(stock.lost());
                    continue;
                };
                // SAFETY: the host's bytes are out of date, so nothing uses them.
                unsafe { unpack(&bytes, host.part(area)) }?;
                let committed = &mut lock(&self.views).committed;
                for patch in committed.cut(area, |_| true) {
                    committed.0.insert(Patch { is_sole: false, ..patch });
                }
            }
        }
        outcome
    }

    /// The views, with no work in the latest that was not done. Each step towards a job uses this.
    fn mended(&self) -> MutexGuard<'_, Views> {
        let mut guard = lock(&self.views);
        let Views { latest, committed, is_spoilt } = &mut *guard;
        if std::mem::take(is_spoilt) {
            *latest = committed.clone();
            latest.0.iter_mut().for_each(|patch| patch.is_sole = true);
        }
        guard
    }

    /// Calls `visit` with each machine that has or will have some of an area, and how much.
    pub fn holders(&self, area: Area, mut visit: impl FnMut(&Link, u64)) {
        let views = self.mended();
        views.latest.within(area).for_each(|(area, patch)| visit(&patch.stock.link, area.bytes()));
    }

    /// The pieces that make up an area, each from where it is best taken for a job over `link`.
    pub fn origins(&self, area: Area, link: &Arc<Link>) -> Result<Vec<(Area, Origin)>, String> {
        let views = self.mended();
        let (mut origins, mut rest) = (Vec::new(), vec![area]);
        let near = || views.latest.within(area).filter(|(_, it)| it.stock.link.loss().is_none());
        let there = near().filter(|(_, patch)| Arc::ptr_eq(&patch.stock.link, link));
        for (offer, patch) in there.chain(near().filter(|(_, patch)| patch.is_sole)) {
            for piece in Vec::from_iter(rest.extract_if(.., |piece| piece.meet(offer).is_some())) {
                origins
                    .extend(piece.meet(offer).map(|it| (it, Origin::Stock(patch.stock.clone()))));
                rest.extend(piece.minus(offer));
            }
        }
        for piece in rest.into_iter().filter(|piece| piece.bytes() > 0) {
            // Any patch that is left over is on a machine that is lost.
            for (area, lost) in views.latest.within(piece).filter(|(_, patch)| patch.is_sole) {
                let is_home = |(_, it): &(_, &Patch)| it.stock.id == lost.stock.id && !it.is_sole;
                let home = views.committed.within(area).filter(is_home);
                if home.map(|(area, _)| area.bytes()).sum::<u64>() < area.bytes() {
                    return Err(lost.stock.lost());
                }
            }
            let is_blank = self.is_blank.load(Ordering::Relaxed);
            origins.push((piece, if is_blank { Origin::Zeros } else { Origin::Host }));
        }
        Ok(origins)
    }

    /// Notes a copy that is on its way.
    pub fn add_copy(&self, stock: &Arc<Stock>) {
        self.is_used.store(true, Ordering::Relaxed);
        let patch = Patch { area: stock.area, stock: stock.clone(), is_sole: false };
        self.mended().latest.0.insert(patch);
    }

    /// Takes a stock out of the latest view. Its bytes are also elsewhere.
    pub fn forget(&self, stock: &Stock) {
        lock(&self.views).latest.cut(stock.area, |patch| patch.stock.id == stock.id);
    }

    /// Notes that a job will write an area, and leave it as `stock` if it has one.
    pub fn promise(&self, area: Area, stock: Option<&Arc<Stock>>) {
        self.is_used.store(true, Ordering::Relaxed);
        let latest = &mut self.mended().latest;
        latest.cut(area, |_| true);
        stock
            .inspect(|&stock| latest.0.insert(Patch { area, stock: stock.clone(), is_sole: true }));
    }

    /// Accepts what a job has written: as `stock`, or else at the host.
    pub fn commit(&self, area: Area, stock: Option<&Arc<Stock>>) {
        let views = &mut *lock(&self.views);
        views.supersede(area);
        match stock {
            Some(stock) => {
                views.committed.0.insert(Patch { area, stock: stock.clone(), is_sole: true })
            }
            None => self.is_blank.store(false, Ordering::Relaxed),
        }
    }

    /// Notes that a job that used it has not run. No other is sent until its run has ended.
    pub fn spoil(&self) {
        lock(&self.views).is_spoilt = true;
    }

    /// Frees every stock, since the buffer is about to go.
    pub fn close(&self) {
        drop(std::mem::take(&mut *lock(&self.views)));
    }
}
