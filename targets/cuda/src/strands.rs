//! Running a [batch](codelet_core::batch): claiming strands, waiting for them, and releasing others.
//!
//! The host leaves a batch alone until every strand is in some block's account. So a block may use
//! the batch from a successful claim until it next [renders](render) its own.

use core::fmt::{self, Write};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64, fence};
use core::{ptr, slice};

use codelet_core::batch::{Berth, Cell, Lap, Order, Record, STRAND_CELLS, Step, Strand};
use codelet_core::context::{Failed, Site, Venue};
use codelet_core::dock::{Account, LEAD, Totals};
use codelet_core::kernel::{Service, Traits};
use codelet_core::loan::Arguments;
use codelet_core::procedure::Frame;

use crate::Hardware;
use crate::post::{Post, dock};

/// The nanoseconds of short steps after which a block looks whether its batch has halted.
const STINT: u64 = 20_000;

static CURSOR: AtomicU64 = AtomicU64::new(0);

/// For the porter: acts on a change of the host's order.
#[inline]
pub fn pass_on<H: Hardware>(order: Order, last: Order, porter: usize) {
    if order.follows(last) {
        // Pairs with the first claim of `Runner::work`.
        H::release();
        CURSOR.store(order.0 & !Order::HALT, Relaxed);
    }
    if order.is_halted() {
        halt(porter);
        render(porter);
    }
}

/// Lets no more strands start, and takes those that are left on a block's account. Returns whether
/// it was the first to.
fn halt(block: usize) -> bool {
    let (order, totals) = (Order(CURSOR.fetch_or(Order::HALT, SeqCst)), &Post::of(block).totals);
    if !order.is_halted() {
        let Totals { strands, tasks } = Totals::unpack(totals.load(Relaxed));
        totals.store(Totals { strands: strands.wrapping_add(order.left()), tasks }.pack(), Relaxed);
    }
    !order.is_halted()
}

/// Brings a block's account up to date, after a failure.
pub fn render(block: usize) {
    let (post, account) = (Post::of(block), &dock().accounts[block]);
    account.step.store(0, Relaxed);
    account.busy.store(post.busy.load(Relaxed), Relaxed);
    // Release: pairs with the host's `Card::totals`.
    account.totals.store(post.totals.load(Relaxed), Release);
}

/// A lead's part in batches.
pub struct Runner<'a, H> {
    site: &'a Site,
    post: &'static Post,
    account: &'static Account,
    /// The same as its post has, and quicker to reach.
    totals: Totals,
    busy: u64,
    hardware: PhantomData<H>,
}

impl<'a, H: Hardware> Runner<'a, H> {
    /// # Safety
    /// This thread is its block's lead, and the host is trusted with its batches.
    pub unsafe fn new(site: &'a Site) -> Self {
        let (post, account) = (Post::of(H::block()), &*dock().accounts[H::block()]);
        let (totals, busy) = (Totals::unpack(post.totals.load(Relaxed)), post.busy.load(Relaxed));
        Self { site, post, account, totals, busy, hardware: PhantomData }
    }

    /// Runs strands until none is left, or the block `is_called`. Returns whether it ran any.
    #[inline(always)]
    pub fn work(&mut self, is_called: impl Fn() -> bool) -> bool {
        if Order(CURSOR.load(Relaxed)).left() == 0 {
            return false;
        }
        // Acquire: pairs with `pass_on`.
        let mut claim = Order(H::count_down(&CURSOR, true));
        if claim.left() == 0 {
            return false;
        }
        let mut has_released = false;
        while claim.left() > 0 {
            self.totals.strands = self.totals.strands.wrapping_add(1);
            // SAFETY: the claim has succeeded.
            let Some(successors) = (unsafe { self.run_strand(claim) }) else {
                // Some thread of this block may have taken more on its account.
                H::release();
                render(H::block());
                self.totals = Totals::unpack(self.post.totals.load(Relaxed));
                return true;
            };
            // These come first, so that they are under way during the fence.
            let (batch, first) = (claim.batch(), successors.first().copied());
            let goes_on = claim.left() > 1 && !is_called();
            claim = Order(if goes_on { H::count_down(&CURSOR, false) } else { 0 });
            // Pairs with the wait in `run_strand`, and orders the tasks before the account.
            H::release();
            has_released = first.is_some();
            for next in first.into_iter().chain(successors.iter().skip(1).copied()) {
                // SAFETY: the host has put a strand there.
                H::count_up(unsafe { arrivals(batch.add(next as usize)) });
            }
        }
        if has_released {
            // Or the host could write another batch over arrivals that are on their way.
            H::release();
        }
        self.account.busy.store(self.busy, Relaxed);
        self.account.totals.store(self.totals.pack(), Relaxed);
        true
    }

    /// Gives the strand's successors, unless the batch has halted.
    ///
    /// # Safety
    /// `claim` is what this block has counted down from, and had a strand left.
    #[inline(always)]
    unsafe fn run_strand(&mut self, claim: Order) -> Option<&'static [u32]> {
        self.post.totals.store(self.totals.pack(), Relaxed);
        // SAFETY: the host has laid the batch out so, and no one changes what is read here.
        unsafe {
            let head = claim.batch().add((claim.left() as usize - 1) * STRAND_CELLS);
            let Strand { dependencies, start, successors, steps } = *head.cast::<Strand>();
            let (start, successors) = (claim.batch().add(start as usize), successors as usize);
            let mut at = start.add(successors.div_ceil(4));
            // Before the wait, which empties this processor's cache.
            let mut next = (steps > 0).then(|| look_up(self.site, at));
            if dependencies > 0 {
                // Acquire: pairs with the fence in `work`.
                while arrivals(head).load(Acquire) != dependencies {
                    (!is_halted()).then(H::pause)?;
                }
                arrivals(head).store(0, Relaxed);
            }
            let mut now = H::nanos();
            let mut looked = now;
            for left in (0..steps).rev() {
                let (step, kernel) = next.take().unwrap_or_else(|| look_up(self.site, at));
                self.totals.tasks = self.totals.tasks.wrapping_add(step.lanes);
                self.post.totals.store(self.totals.pack(), Relaxed);
                self.account.step.store(at.addr() as u64, Relaxed);
                let has_failed = if step.lanes == 1 {
                    run_task::<H>(self.site, (at, step, kernel), 0).is_err()
                } else {
                    self.post.errand.store(at.expose_provenance() as u64, Relaxed);
                    H::meet();
                    H::meet();
                    is_halted()
                };
                let start = core::mem::replace(&mut now, H::nanos());
                self.busy += now - start;
                self.post.busy.store(self.busy, Relaxed);
                if claim.is_traced() {
                    let time_and_block = (now - start) << 8 | H::block() as u64;
                    *at.add(Step::CELLS).cast() = Lap { start, time_and_block };
                }
                if has_failed || left > 0 && now - looked > STINT && (looked = now, is_halted()).1 {
                    return None;
                }
                at = at.add(step.lane(step.lanes as usize));
            }
            self.account.step.store(0, Relaxed);
            Some(slice::from_raw_parts(start.cast(), successors))
        }
    }
}

#[inline(always)]
fn is_halted() -> bool {
    Order(CURSOR.load(Relaxed)).is_halted()
}

/// # Safety
/// `strand` is one of a batch that this block may use.
#[inline(always)]
unsafe fn arrivals(strand: *mut Cell) -> &'static AtomicU32 {
    // SAFETY: the caller's, and that word is only ever used as an atomic.
    unsafe { AtomicU32::from_ptr(strand.add(Strand::CELLS).cast()) }
}

/// # Safety
/// `at` is a step of a batch that this block may use.
#[inline(always)]
unsafe fn look_up(site: &Site, at: *const Cell) -> (Step, &'static Traits) {
    // SAFETY: the caller's.
    let step = unsafe { *at.cast::<Step>() };
    match site.image.functions[step.function as usize].service {
        Service::Kernel(kernel) => (step, kernel),
        Service::Method(_) => panic!("a batch names a method"),
    }
}

/// Runs this thread's task of the step at an address, if it has one.
///
/// # Safety
/// The block's lead has found that step ready.
#[inline(always)]
pub unsafe fn take_lane<H: Hardware>(site: &Site, address: u64) {
    let (at, lane) = (ptr::with_exposed_provenance_mut(address as usize), H::thread() - LEAD);
    // SAFETY: the caller's.
    unsafe {
        let (step, kernel) = look_up(site, at);
        if lane < step.lanes as usize {
            // The lead finds the batch halted.
            let _ = run_task::<H>(site, (at, step, kernel), lane);
        }
    }
}

/// # Safety
/// The step is ready, and the lane is one of its own that no other thread takes.
#[inline(always)]
unsafe fn run_task<H: Hardware>(
    site: &Site,
    (at, step, kernel): (*mut Cell, Step, &Traits),
    lane: usize,
) -> Result<(), Failed> {
    // SAFETY: the host has laid the lane out so.
    let (berths, values) = unsafe {
        let berths =
            slice::from_raw_parts(at.add(step.lane(lane)).cast::<Berth>(), step.loans as _);
        let size = at.add(step.lane(lane) + berths.len() * Berth::CELLS).cast::<u32>();
        (berths, slice::from_raw_parts(size.add(1).cast::<u8>(), *size as usize))
    };
    let lender = |index: usize| berths.get(index)?.loan();
    // SAFETY: the graph's edges keep conflicting tasks apart, and the batch has kept them.
    let loans = unsafe { Arguments::new(berths.len(), &lender) };
    let mut witness = Witness::<H>::new(at.addr() as u64);
    let mut frame = Frame::new(site, &mut witness);
    let outcome = match kernel.may_delegate {
        true => frame.run(step.function as usize, values, loans).map(drop),
        false => (kernel.service)(values, loans, &mut frame),
    };
    outcome.inspect_err(|Failed| witness.testify(""))?;
    // It may have returned early, so nothing may follow it.
    if witness.has_seen_halt.get() { Err(Failed) } else { Ok(()) }
}

/// A task's line to the host, which hears only of the first that fails.
pub struct Witness<H> {
    step: u64,
    /// Whether its task was that one, and the bytes that it has written, once it has failed.
    testimony: Option<(bool, usize)>,
    has_seen_halt: core::cell::Cell<bool>,
    hardware: PhantomData<H>,
}

impl<H: Hardware> Witness<H> {
    /// For this thread's task of the step at an address.
    #[inline(always)]
    pub fn new(step: u64) -> Self {
        Self { step, testimony: None, has_seen_halt: false.into(), hardware: PhantomData }
    }

    /// Halts the batch, and adds to the message.
    #[cold]
    #[inline(never)]
    pub fn testify(&mut self, text: &str) {
        let failure = &dock().failure;
        let (true, length) = self.testimony.get_or_insert_with(|| (halt(H::block()), 0)) else {
            return;
        };
        for (place, byte) in failure.message[*length..].iter().zip(text.bytes()) {
            place.store(byte, Relaxed);
            *length += 1;
        }
        failure.length.store(*length as u32, Relaxed);
        failure.block.store(H::block() as u32, Relaxed);
        failure.lane.store(H::thread().saturating_sub(LEAD) as u32, Relaxed);
        failure.step.store(self.step, Relaxed);
        // Before this block's account, which another of its threads may render.
        fence(Release);
    }
}

impl<H: Hardware> Write for Witness<H> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.testify(text);
        Ok(())
    }
}

impl<H: Hardware> Venue for Witness<H> {
    /// Only a kernel with no result is in a batch, so nobody wants that of one that it delegates to.
    fn record(&mut self, _: &[u8]) {}

    fn is_cancelled(&self) -> bool {
        self.has_seen_halt.set(is_halted());
        self.has_seen_halt.get()
    }
}
