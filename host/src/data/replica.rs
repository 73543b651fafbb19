//! Copies of parts of buffers in an array's window, and the communication tasks that fill them.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use codelet_core::area::Area;
use codelet_core::job::{ALIGN, Place};
use codelet_core::loan::Rows;

use super::{HOST, Space, Traffic, Window, copy};
use crate::clock::Nanos;
use crate::runtime::lock;

/// The part of one window that is for jobs and replicas.
pub struct Depot {
    window: Window,
    /// The array's, among those that [`Traffic`] counts.
    pub place: usize,
    pub traffic: Arc<Traffic>,
    space: Mutex<Space>,
}

impl Depot {
    pub fn new(
        window: Window,
        bytes: Range<usize>,
        place: usize,
        traffic: Arc<Traffic>,
    ) -> Arc<Self> {
        assert!(bytes.end <= 4 * window.len() && bytes.start.is_multiple_of(ALIGN));
        Arc::new(Self { window, place, traffic, space: Mutex::new(Space::new(bytes)) })
    }

    /// Whether a [`copy`] between this and `other`, or else the host, touches a device's memory.
    #[inline]
    pub fn meets_device(&self, other: Option<&Replica>) -> bool {
        self.window.is_device || other.is_some_and(|other| other.lot.depot.window.is_device)
    }

    pub fn allocate(self: &Arc<Self>, size: usize) -> Option<Lot> {
        let bytes = lock(&self.space).take(size.max(1).next_multiple_of(ALIGN))?;
        Some(Lot { depot: self.clone(), bytes })
    }
}

/// Some of a depot, until it is dropped.
pub struct Lot {
    pub depot: Arc<Depot>,
    pub bytes: Range<usize>,
}

impl Lot {
    /// Packed rows of this size, `offset` bytes into it.
    pub fn rows(&self, offset: usize, size: Area) -> Rows {
        assert!(offset as u64 + size.bytes() <= self.bytes.len() as u64);
        let window = NonNull::from(&*self.depot.window).cast::<u8>();
        let start = window.map_addr(|start| start.saturating_add(self.bytes.start + offset));
        Rows::packed(start, size.rows() as usize, size.row_bytes() as usize)
    }

    /// Some rows of it, as a unit names them.
    pub fn place(&self, rows: Rows, serial: u32) -> Place {
        let at = rows.start.addr().get() - self.depot.window.as_ptr().addr();
        Place { at: at as u32, stride: rows.stride as u32, serial }
    }
}

impl Drop for Lot {
    fn drop(&mut self) {
        lock(&self.depot.space).give_back(self.bytes.clone());
    }
}

/// A packed copy of one area of a block.
pub struct Replica {
    pub lot: Lot,
    pub area: Area,
    serial: u32,
    /// Its transfers that have not ended.
    unfilled: AtomicUsize,
    /// Whether a job has used it since eviction last passed it.
    pub is_fresh: AtomicBool,
    /// The unit that used it last.
    pub unit: AtomicUsize,
}

impl Replica {
    pub fn new(lot: Lot, area: Area, serial: u32) -> Arc<Self> {
        let (unfilled, is_fresh, unit) = Default::default();
        Arc::new(Self { lot, area, serial, unfilled, is_fresh, unit })
    }

    /// Where it keeps an area of its block.
    pub fn rows(&self, area: Area) -> Rows {
        self.lot.rows(0, self.area).part(area.from_corner_of(self.area))
    }

    /// The same, as a unit names it.
    pub fn place(&self, area: Area) -> Place {
        self.lot.place(self.rows(area), self.serial)
    }

    pub fn is_filled(&self) -> bool {
        // Acquire: pairs with `Transfer::step`.
        self.unfilled.load(Ordering::Acquire) == 0
    }
}

/// A communication task: it copies one rectangle into a replica, a step at a time.
pub struct Transfer {
    from: Rows,
    to: Rows,
    /// Where `from` is, unless that is the host.
    source: Option<Arc<Replica>>,
    pub target: Arc<Replica>,
    /// The rows that have been moved or, if there is only one, its bytes.
    moved: usize,
    /// When its first step was, if that was traced.
    start: Option<Nanos>,
}

// SAFETY: `new`'s caller vouches for the rows, whichever thread moves them.
unsafe impl Send for Transfer {}

impl Transfer {
    /// The most that is moved at once, so that other units' work is not held up.
    pub const STEP: usize = 256 << 10;

    /// # Safety
    /// `from` lies in `source`, or at the host. It stays valid and unwritten until `target` is
    /// filled, and until then nothing else touches `area` of that.
    pub unsafe fn new(
        from: Rows,
        source: Option<Arc<Replica>>,
        target: Arc<Replica>,
        area: Area,
    ) -> Self {
        target.unfilled.fetch_add(1, Ordering::Relaxed);
        Self { from, to: target.rows(area), source, target, moved: 0, start: None }
    }

    pub fn bytes(&self) -> usize {
        self.to.count * self.to.bytes
    }

    /// Moves some more, and returns whether it has ended.
    pub fn step(&mut self) -> bool {
        self.start = self.start.or_else(|| self.target.lot.depot.traffic.tracer.now());
        let (whole, is_row) = (self.to.area(), self.to.count == 1);
        let (step, end) = if is_row {
            (Self::STEP, self.to.bytes)
        } else {
            (Self::STEP.div_ceil(self.to.bytes), self.to.count)
        };
        let (start, stop) = (self.moved as u64, end.min(self.moved + step) as u64);
        let part = if is_row {
            Area { left: start, right: stop, ..whole }
        } else {
            Area { top: start, bottom: stop, ..whole }
        };
        let is_device = self.target.lot.depot.meets_device(self.source.as_deref());
        // SAFETY: `new`'s caller's.
        unsafe { copy(self.from.part(part), self.to.part(part), is_device) };
        self.moved = stop as usize;
        if self.moved == end {
            let (depot, from) = (
                &self.target.lot.depot,
                self.source.take().map_or(HOST, |source| source.lot.depot.place),
            );
            depot.traffic.count_since(self.start, from, depot.place, self.bytes());
            // Release: pairs with `Replica::is_filled`.
            self.target.unfilled.fetch_sub(1, Ordering::Release);
        }
        self.moved == end
    }
}
