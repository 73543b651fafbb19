//! A context within firmware that has its own start-up, heap, interrupts and main loop.

#[doc(hidden)]
#[allow(unsafe_code)]
pub mod hooks;

use alloc::boxed::Box;
use core::any::Any;
use core::future::poll_fn;
use core::sync::atomic::{AtomicBool, Ordering};
use core::task::Poll;
use core::time::Duration;

use atomic_waker::AtomicWaker;
use codelet_core::context::Site;
use codelet_core::kernel::Image;
use codelet_objects::{CallError, Plane, Published, Resident, sys};
use embedded_io::{Read, ReadReady, Write, WriteReady};

use crate::{feed, start};

/// The most reads of the port in one poll, and their size.
const READS: usize = 256;
const READ: usize = 64;

/// How soon a port that had no room is tried again, unless its interrupt wakes the context.
const RETRY: Duration = Duration::from_millis(1);

static IS_MADE: AtomicBool = AtomicBool::new(false);
static IS_WOKEN: AtomicBool = AtomicBool::new(false);
static WAKER: AtomicWaker = AtomicWaker::new();

/// A plane that runs whenever the firmware polls it, and that a host can attach to over a serial line.
///
/// The firmware names `codelet::embed!` once. All its use of this and of handles is in thread mode
/// on one core, and never waits: it polls or awaits a call's result.
pub struct Embedded {
    resident: Box<Resident>,
    clock: fn() -> Duration,
    _entered: Box<dyn Any>,
}

impl Embedded {
    /// A context for the objects of `image`. `clock` gives the time since any fixed moment.
    ///
    /// # Panics
    /// The second time, or in an interrupt handler.
    pub fn new(image: &'static Image, clock: fn() -> Duration) -> Self {
        let unit = start::own_index();
        assert!(!IS_MADE.load(Ordering::Relaxed), "firmware embeds one context");
        IS_MADE.store(true, Ordering::Relaxed);
        sys::warn_through(|message| defmt::warn!("{=str}", message));
        let resident = Box::new(Resident::new(Site { image, unit, units: 1, clock }, Self::wake));
        Self { _entered: Box::new(resident.plane().enter()), resident, clock }
    }

    /// Keeps an object for good, where a host's `find` reaches it. The handle is for the firmware's
    /// own calls.
    ///
    /// It fails if the name is taken, the image does not list `T`, or the heap is full.
    pub fn publish<T: Published>(&mut self, name: &str, object: T) -> Result<T::Handle, CallError> {
        self.resident.publish(name, object)
    }

    /// Its plane, on which the firmware can make objects of its own.
    pub fn plane(&self) -> &Plane {
        self.resident.plane()
    }

    /// Whether a host is attached.
    pub fn is_attached(&self) -> bool {
        self.resident.is_attached()
    }

    /// Reads what `port` has, runs the calls that have come, and writes what `port` takes. It never
    /// waits, and takes the port's errors for lost bytes.
    ///
    /// Returns the longest time until the next poll, if there is a limit. Poll sooner once the
    /// context is [woken](Self::woken), or the port has bytes.
    pub fn poll(
        &mut self,
        port: &mut (impl Read + ReadReady + Write + WriteReady),
    ) -> Option<Duration> {
        start::own_index();
        IS_WOKEN.store(false, Ordering::Relaxed);
        // What a handler did before it woke the context is looked at after this.
        core::sync::atomic::compiler_fence(Ordering::SeqCst);
        let (now, mut bytes) = ((self.clock)(), [0; READ]);
        let is_drained = (0..READS).any(|_| {
            let is_ready = port.read_ready().unwrap_or(true);
            let size = if is_ready { port.read(&mut bytes).unwrap_or(0) } else { 0 };
            self.resident.line.receive(&bytes[..size], now);
            !is_ready
        });
        feed::wake_waiters();
        let write = |bytes: &[u8]| match port.write_ready() {
            Ok(true) => port.write(bytes).unwrap_or(0),
            Ok(false) | Err(_) => 0,
        };
        if self.resident.serve(now, write) || !is_drained {
            Self::wake();
        }
        let line = &self.resident.line;
        match line.alarm() {
            _ if is_woken() => Some(Duration::ZERO),
            _ if line.is_backed_up() => Some(RETRY),
            alarm => alarm.map(|alarm| alarm.saturating_sub((self.clock)())),
        }
    }

    /// Whether there has been a reason to poll since the last poll began: a call, a post to a `Feed`,
    /// or a [`wake`](Self::wake).
    pub fn is_woken(&self) -> bool {
        is_woken()
    }

    /// Ends once it [is woken](Self::is_woken). One task at a time can await this.
    pub fn woken(&self) -> impl Future<Output = ()> + use<> {
        poll_fn(|context| {
            WAKER.register(context.waker());
            if is_woken() { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    /// Asks for a poll, without waiting. An interrupt handler calls this when the port has bytes or
    /// room.
    pub fn wake() {
        // Release: pairs with `is_woken`.
        IS_WOKEN.store(true, Ordering::Release);
        WAKER.wake();
    }
}

fn is_woken() -> bool {
    // Acquire: pairs with `Embedded::wake`.
    IS_WOKEN.load(Ordering::Acquire)
}
