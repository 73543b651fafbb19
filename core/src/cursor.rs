//! Taking the unstarted rest of a cluster from a busy unit, which pays no fence for the chance.
//!
//! ```text
//!   unit, before each codelet       taker
//!   1. publish its position         a. raise the halt
//!   2. light fence                  b. make every thread fence
//!   3. halt raised: stop            c. read the position
//! ```
//!
//! Step b turns 2 into a full fence. So a unit that passed 3 at position `p` is seen at `p` or
//! later, and it starts nothing after the position that is seen. The codelet at that position
//! stays the unit's own, started or not.

use crate::sync::{AtomicU32, Ordering, light_fence};

/// Asks the units in a frame's clusters to stop before their next codelet. It is never lowered.
#[derive(Debug, Default)]
pub struct Halt(AtomicU32);

impl Halt {
    /// Raises the halt. Units notice soon, but only [`Cursor::after_halt`] says where.
    pub fn raise(&self) {
        // Release: pairs with `Cursor::advance`, so that a unit that stops can see why.
        self.0.store(1, Ordering::Release);
    }

    /// Raises the halt, then calls `barrier`, which must run a full fence on every thread.
    pub fn raise_everywhere(&self, barrier: impl FnOnce()) -> Halted {
        self.raise();
        barrier();
        Halted(())
    }
}

/// Proof that [`Halt::raise_everywhere`] was called.
#[derive(Debug)]
pub struct Halted(());

/// The position of the codelet that a unit is running. Only the unit writes it.
#[derive(Debug, Default)]
pub struct Cursor(AtomicU32);

impl Cursor {
    /// Moves to `position`, and returns whether the codelet there may start.
    #[inline]
    pub fn advance(&self, position: u32, halt: &Halt) -> bool {
        self.set(position);
        light_fence(Ordering::SeqCst);
        // Acquire: pairs with `Halt::raise`.
        halt.0.load(Ordering::Acquire) == 0
    }

    /// Moves to `position`.
    #[inline]
    pub fn set(&self, position: u32) {
        // Release: pairs with `after_halt`, whose caller uses what earlier codelets wrote.
        self.0.store(position, Ordering::Release);
    }

    /// A position that the unit has been at lately.
    pub fn glimpse(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    /// The last position that the unit may start. Those before it have finished.
    pub fn after_halt(&self, _: &Halted) -> u32 {
        // Acquire: pairs with `set`.
        self.0.load(Ordering::Acquire)
    }
}
