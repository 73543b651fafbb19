//! The *dock*: pinned memory through which a host gives a GPU its [batches](crate::batch), and each
//! rings the other. It starts as zeros.
//!
//! A GPU reads this across its bus, which takes a microsecond. So one thread, the *porter*, does all
//! the polling, of one line, and passes on what it finds.

use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::sleep::Presence;
use crate::window::MAX_UNITS;

/// The threads of a block that take no lane. The first is the block's unit. They are a whole warp,
/// which would otherwise take turns with its lanes.
pub const LEAD: usize = 32;

/// The most tasks that a block runs side by side.
pub const MOST_LANES: usize = 256;

/// The most that is kept of a failed task's message.
pub const MAX_MESSAGE: usize = 4096;

/// Ends each message in a GPU's log, which opens with a byte for its level. UTF-8 never has it.
pub const END_OF_LOG: u8 = 0xff;

/// What the resident kernel is launched with. Its addresses are the GPU's.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Launch {
    /// Where the [window](crate::window) is.
    pub window: u64,
    /// Its length in words.
    pub words: u64,
    /// Where the [`Dock`] is.
    pub dock: u64,
    /// The bytes of the heap that the blocks share.
    pub heap: u64,
    /// The number of the least [`Level`](crate::log::Level) that is worth logging.
    pub log_level: u64,
}

/// All of it.
#[repr(C)]
pub struct Dock {
    /// What the porter polls.
    pub wishes: Line<Wishes>,
    /// How often the host has rung each block.
    pub rings: Line<[AtomicU32; MAX_UNITS]>,
    /// The kernel's [`PRESENCE`](Self::PRESENCE). While it is asleep it has ended, or is about to.
    pub presence: Line<[AtomicU32; 1]>,
    /// What the launcher polls.
    pub signs: Line<Signs>,
    /// Each block's, and then the porter's.
    pub accounts: [Line<Account>; MAX_UNITS + 1],
    /// Why a batch has halted, if that was not the host's wish.
    pub failure: Line<Failure>,
}

impl Dock {
    /// Where that is in its line.
    pub const PRESENCE: Presence = Presence { at: 0 };
}

/// Something in cache lines of its own.
#[repr(C, align(128))]
pub struct Line<T>(pub T);

impl<T> core::ops::Deref for Line<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

/// What the host wants.
#[repr(C)]
pub struct Wishes {
    /// Its latest [`Order`](crate::batch::Order). It gives the next only when this one is accounted for.
    pub order: AtomicU64,
    /// Changes after any of the [`rings`](Dock::rings) has.
    pub news: AtomicU32,
}

/// What a GPU has no interrupt for.
#[repr(C)]
pub struct Signs {
    /// Takes a new value whenever a block rings the host.
    pub knock: AtomicU32,
    /// Changes many times a second while the kernel runs.
    pub pulse: AtomicU32,
}

/// What one block has done for batches.
#[repr(C)]
pub struct Account {
    /// Its [`Totals`], whenever it has no strand in hand. A batch has ended once all its strands are
    /// in some block's.
    pub totals: AtomicU64,
    /// Its time in steps, in nanoseconds.
    pub busy: AtomicU64,
    /// The address of the step that it is in, or 0. A trap leaves nothing else to go by.
    pub step: AtomicU64,
}

/// Two counts that wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The strands that a block has claimed, or has kept from being claimed by halting their batch.
    pub strands: u32,
    /// The tasks that it has started.
    pub tasks: u32,
}

impl Totals {
    /// As one word.
    #[inline]
    pub fn pack(self) -> u64 {
        u64::from(self.tasks) << 32 | u64::from(self.strands)
    }

    /// The reverse.
    #[inline]
    pub fn unpack(word: u64) -> Self {
        Self { strands: word as u32, tasks: (word >> 32) as u32 }
    }
}

/// The first task of a batch to fail. The host clears it before the next.
#[repr(C)]
pub struct Failure {
    /// The address of its step, or 0.
    pub step: AtomicU64,
    /// Its block.
    pub block: AtomicU32,
    /// Its lane in that step.
    pub lane: AtomicU32,
    /// Set for good once any thread has panicked, in a batch or not.
    pub has_panicked: AtomicU32,
    /// The bytes of its message.
    pub length: AtomicU32,
    /// Those bytes.
    pub message: [AtomicU8; MAX_MESSAGE],
}
