//! A *batch*: kernels and the edges between them, as they lie in a GPU's own memory.
//!
//! ```text
//! | strands, last first | for each strand: its successors, then its steps |
//!
//! a step: | Step | Lap | a lane for each task |
//! a lane: | a Berth for each loan | the size of its values, as a word | its values |
//! ```
//!
//! A *step* is tasks of one kernel, which run side by side on a block's threads. A *strand* is steps
//! that one block runs in order. Strands are in a topological order, and idle blocks claim them in
//! that order. So the earliest that is unfinished is always claimed and ready, and none waits for ever.
//!
//! Everything starts at a [`Cell`], and offsets count those from the batch's start.

use core::ptr::NonNull;

use crate::buffer::Mode;
use crate::loan::{Loan, Rows};

/// What a GPU loads at once.
pub type Cell = [u32; 4];

/// What a batch is aligned to, in bytes.
pub const ALIGN: usize = 512;

/// A part of a batch.
///
/// # Safety
/// It is whole cells with no padding, and any bits will do for it.
pub unsafe trait Record: Copy {
    /// How many cells it takes.
    const CELLS: usize = size_of::<Self>() / size_of::<Cell>();

    /// Writes it at the start of `cells`.
    fn write(self, cells: &mut [Cell]) {
        // SAFETY: the cells have room, and it has no padding.
        unsafe { cells[..Self::CELLS].as_mut_ptr().cast::<Self>().write_unaligned(self) }
    }

    /// Reads one from the start of `cells`.
    fn read(cells: &[Cell]) -> Self {
        // SAFETY: the cells are enough, and any bits will do.
        unsafe { cells[..Self::CELLS].as_ptr().cast::<Self>().read_unaligned() }
    }
}

macro_rules! record {
    ($(#[$about:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(C, align(16))]
        pub struct $name {
            $($(#[$note])* pub $field: $type,)*
        }

        const _: () = assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())*);
        // SAFETY: its fields are integers, which fill it.
        unsafe impl Record for $name {}
    };
}

record! {
    /// What a block claims.
    Strand {
        /// How many strands it waits for.
        dependencies: u32,
        /// Where a word for each of its successors starts: that strand's offset. Its steps follow.
        start: u32,
        /// How many of those there are.
        successors: u32,
        /// How many steps it has. One with none only joins others.
        steps: u32,
    }
}

/// The cells of each strand: a [`Strand`], then one whose first word counts its arrivals. Whoever
/// runs the strand clears that.
pub const STRAND_CELLS: usize = 2;

record! {
    /// What a step's tasks have in common.
    Step {
        /// An index into the GPU's function table.
        function: u32,
        /// How many tasks there are.
        lanes: u32,
        /// How many loans each has.
        loans: u32,
        /// The cells of each one's lane.
        lane_cells: u32,
    }
}

impl Step {
    /// The cells before its first lane.
    pub const HEAD: usize = Self::CELLS + Lap::CELLS;

    /// The cells of a lane with so many loans, and bytes of values.
    pub fn lane_cells(loans: usize, values: usize) -> usize {
        loans * Berth::CELLS + (size_of::<u32>() + values).div_ceil(size_of::<Cell>())
    }

    /// Where a lane starts, counting from the step. The one after the last is the next step.
    #[inline]
    pub fn lane(self, index: usize) -> usize {
        Self::HEAD + index * self.lane_cells as usize
    }
}

record! {
    /// When a step ran, if that was asked for.
    Lap {
        /// Its start, by the GPU's clock in nanoseconds, or 0 if it has not run.
        start: u64,
        /// Its time in nanoseconds, above 8 bits for its block.
        time_and_block: u64,
    }
}

record! {
    /// Where one of a task's loans lies.
    Berth {
        /// The address of its first byte.
        start: u64,
        /// How many rows it has.
        rows: u64,
        /// The length of each.
        row_bytes: u64,
        /// The distance between their starts, above 3 bits for its [`Mode`].
        stride_and_mode: u64,
    }
}

impl Berth {
    /// The loan, as the GPU has it.
    #[inline]
    pub fn loan(self) -> Option<Loan> {
        let start = NonNull::new(core::ptr::with_exposed_provenance_mut(self.start as usize))?;
        let [count, bytes, stride] =
            [self.rows, self.row_bytes, self.stride_and_mode >> 3].map(|size| size as usize);
        let mode = Mode::from_bits(self.stride_and_mode as u32);
        Some(Loan { rows: Rows { start, count, bytes, stride }, mode })
    }
}

/// One word that has a GPU run a batch. In the GPU it is then the *cursor*, from which blocks claim
/// strands by counting down.
///
/// | Bits | Hold |
/// |---|---|
/// | 0 to 22 | the strands that are left, plus 256, so that each block can count too far |
/// | 23 | that no more strands are to start |
/// | 24 | that steps are to be timed |
/// | 25 | a bit that differs from the last order's |
/// | 26 to 63 | the batch's address, over [`ALIGN`] |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Order(pub u64);

impl Order {
    /// The bit that stops it.
    pub const HALT: u64 = 1 << 23;
    /// The most strands of a batch.
    pub const MOST_STRANDS: usize = (Self::HALT - 1 - Self::SLACK) as usize;
    const SLACK: u64 = 256;
    const TRACED: u64 = 1 << 24;
    const TURN: u64 = 1 << 25;
    const ADDRESS: u32 = 26;

    /// The order that follows this one. `None` if a word has no room for the address.
    pub fn next(self, address: u64, strands: usize, is_traced: bool) -> Option<Self> {
        assert!(address.is_multiple_of(ALIGN as u64) && strands <= Self::MOST_STRANDS);
        let address = (address / ALIGN as u64).checked_mul(1 << Self::ADDRESS)?;
        let flags = !self.0 & Self::TURN | if is_traced { Self::TRACED } else { 0 };
        Some(Self(address | flags | (strands as u64 + Self::SLACK)))
    }

    /// What the host leaves in its place, once it is accounted for.
    pub fn over(self) -> Self {
        Self(self.0 & Self::TURN)
    }

    /// Whether it is another order than `last`, rather than that one halted or over.
    #[inline]
    pub fn follows(self, last: Self) -> bool {
        (self.0 ^ last.0) & Self::TURN != 0
    }

    /// Whether no more strands are to start.
    #[inline]
    pub fn is_halted(self) -> bool {
        self.0 & Self::HALT != 0
    }

    /// Whether each step's [`Lap`] is to be filled.
    #[inline]
    pub fn is_traced(self) -> bool {
        self.0 & Self::TRACED != 0
    }

    /// How many strands can still be claimed.
    #[inline]
    pub fn left(self) -> u32 {
        let left = (self.0 % Self::HALT).saturating_sub(Self::SLACK);
        if self.is_halted() { 0 } else { left as u32 }
    }

    /// The batch's first cell.
    #[inline]
    pub fn batch(self) -> *mut Cell {
        core::ptr::with_exposed_provenance_mut((self.0 >> Self::ADDRESS) as usize * ALIGN)
    }
}
