//! A unit's private local memory, and staging a job's arguments there.

use core::cell::RefCell;
use core::ops::Range;
use core::ptr::NonNull;

use crate::buffer::Mode;
use crate::job::{ALIGN, Entry, MAX_STAGED, Place};
use crate::loan::Rows;
use crate::stash::{Pin, Stash};

/// What moves bytes between the window and a unit's local memory.
///
/// # Safety
/// When `wait` returns, every copy that this unit has started is complete and visible to it and to
/// the host, any cache upkeep included. Nothing else is written.
pub unsafe trait Dma: Sync {
    /// Starts a copy between rows of the same size.
    ///
    /// # Safety
    /// Both are valid and left alone until the next `wait`, and they do not overlap.
    unsafe fn start(&self, from: Rows, to: Rows);

    /// Waits for the copies that this unit has started.
    fn wait(&self);
}

/// The [`Dma`] of a board that has none: the unit copies the bytes itself.
pub struct CpuCopy;

// SAFETY: a copy is complete when `start` returns.
unsafe impl Dma for CpuCopy {
    unsafe fn start(&self, from: Rows, to: Rows) {
        // SAFETY: the caller's.
        unsafe { from.copy_to(to) }
    }

    fn wait(&self) {}
}

/// A unit's local memory.
pub struct Local<'a> {
    start: NonNull<u8>,
    size: usize,
    pub(crate) dma: &'a dyn Dma,
    stash: RefCell<Stash>,
}

/// Where one job lies in local memory.
pub(crate) struct Staging {
    pin: Pin,
    body: usize,
    /// Each loan from outside the body: its index, its offset, and whether it was there already.
    loans: heapless::Vec<(usize, usize, bool), MAX_STAGED>,
    /// The bytes that have been moved for it.
    pub moved: usize,
}

/// A job's arguments, where they lie in the window.
pub(crate) trait Cargo {
    fn body(&self) -> Rows;
    /// Each loan that has bytes, and its index.
    fn entries(&self) -> impl Iterator<Item = (usize, Entry)>;
    fn rows(&self, entry: Entry, place: Place) -> Rows;
}

fn is_outside(&(_, entry): &(usize, Entry)) -> bool {
    entry.place.serial != 0
}

impl<'a> Local<'a> {
    /// Local memory that `dma` can reach.
    ///
    /// # Safety
    /// The bytes are initialised, and are this unit's alone for `'a`.
    ///
    /// # Panics
    /// If they do not start at a multiple of [`ALIGN`].
    pub unsafe fn new(bytes: NonNull<[u8]>, dma: &'a dyn Dma) -> Self {
        assert!(bytes.addr().get().is_multiple_of(ALIGN), "local memory is aligned");
        let (start, size) = (bytes.cast(), bytes.len());
        Self { start, size, dma, stash: RefCell::new(Stash::new(size)) }
    }

    pub(crate) fn addresses(&self) -> Range<usize> {
        self.start.addr().get()..self.start.addr().get() + self.size
    }

    fn rows(&self, at: usize, like: Rows) -> Rows {
        let start = self.start.map_addr(|start| start.saturating_add(at));
        Rows::packed(start, like.count, like.bytes)
    }

    pub(crate) fn body(&self, staging: &Staging, cargo: &impl Cargo) -> Rows {
        self.rows(staging.body, cargo.body())
    }

    /// Where a loan lies, unless it is neither staged nor within the body.
    pub(crate) fn loan(
        &self,
        staging: &Staging,
        cargo: &impl Cargo,
        index: usize,
        entry: Entry,
    ) -> Option<Rows> {
        let (rows, body) = (cargo.rows(entry, entry.place), cargo.body());
        if let Some(&(_, at, _)) = staging.loans.iter().find(|loan| loan.0 == index) {
            return Some(self.rows(at, rows));
        }
        let offset = rows.start.addr().get().checked_sub(body.start.addr().get())?;
        (offset + rows.count * rows.bytes <= body.bytes)
            .then(|| self.rows(staging.body + offset, rows))
    }

    /// Finds room for a job, and starts to fetch what is not there. One that comes `early` is
    /// beside the job in hand.
    ///
    /// # Safety
    /// The job's rows are valid until the next wait. No other staging has `pin`.
    pub(crate) unsafe fn fetch(
        &self,
        cargo: &impl Cargo,
        pin: Pin,
        is_early: bool,
    ) -> Option<Staging> {
        let stash = &mut *self.stash.borrow_mut();
        let mut staging = reserve(stash, cargo, pin).or_else(|| {
            (!is_early).then(|| stash.empty())?;
            reserve(stash, cargo, pin)
        })?;
        let mut start = |from: Rows, at| {
            staging.moved += from.count * from.bytes;
            // SAFETY: the caller's, and the stash has given these bytes to this job alone.
            unsafe { self.dma.start(from, self.rows(at, from)) };
        };
        start(cargo.body(), staging.body);
        for ((_, entry), &(_, at, is_there)) in
            cargo.entries().filter(is_outside).zip(&staging.loans)
        {
            if !is_there && matches!(entry.mode, Mode::Read | Mode::Write) {
                start(cargo.rows(entry, entry.source), at);
            }
            if entry.mode == Mode::Read {
                stash.name(at, (entry.source, entry.rows, entry.row_bytes));
            }
        }
        Some(staging)
    }

    /// Sends what a job has written to the window. If its task has ended, those tiles are kept.
    ///
    /// # Safety
    /// `staging` is that of `cargo`, whose rows are valid, and its kernel has returned.
    pub(crate) unsafe fn store(&self, staging: &mut Staging, cargo: &impl Cargo, has_ended: bool) {
        for (index, entry) in cargo.entries().filter(|(_, entry)| entry.mode.writes()) {
            let is_wanted = !has_ended || entry.mode != Mode::Scratch;
            let Some(from) = self.loan(staging, cargo, index, entry).filter(|_| is_wanted) else {
                continue;
            };
            staging.moved += from.count * from.bytes;
            // SAFETY: the caller's.
            unsafe { self.dma.start(from, cargo.rows(entry, entry.place)) };
            if has_ended && is_outside(&(index, entry)) {
                let at = from.start.addr().get() - self.start.addr().get();
                self.stash.borrow_mut().name(at, (entry.place, entry.rows, entry.row_bytes));
            }
        }
        self.dma.wait();
    }

    /// Frees a job's room, once every copy has ended.
    pub(crate) fn release(&self, pin: Pin) {
        self.dma.wait();
        self.stash.borrow_mut().release(pin);
    }
}

impl Staging {
    pub fn pin(&self) -> Pin {
        self.pin
    }
}

fn reserve(stash: &mut Stash, cargo: &impl Cargo, pin: Pin) -> Option<Staging> {
    let staging = try_reserve(stash, cargo, pin);
    if staging.is_none() {
        stash.release(pin);
    }
    staging
}

fn try_reserve(stash: &mut Stash, cargo: &impl Cargo, pin: Pin) -> Option<Staging> {
    let size = |entry: Entry| (entry.rows * entry.row_bytes) as usize;
    let (mut loans, mut needed) = (heapless::Vec::new(), cargo.body().bytes);
    // What is there comes first, so that it is not evicted for the rest.
    for (index, entry) in cargo.entries().filter(is_outside) {
        let tag = (entry.source, entry.rows, entry.row_bytes);
        let is_read = matches!(entry.mode, Mode::Read | Mode::Write);
        let found = is_read.then(|| stash.find(tag, pin, entry.mode.writes())).flatten();
        needed += if found.is_some() { 0 } else { size(entry) };
        loans.push((index, found.unwrap_or(0), found.is_some())).ok()?;
    }
    if needed > stash.room() {
        return None;
    }
    for ((_, entry), (_, at, is_there)) in cargo.entries().filter(is_outside).zip(&mut loans) {
        if !*is_there {
            *at = stash.allocate(size(entry), pin)?;
        }
    }
    Some(Staging { pin, body: stash.allocate(cargo.body().bytes, pin)?, loans, moved: 0 })
}
