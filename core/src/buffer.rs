//! Handles to a graph's buffers and to their parts, and the ways in which a task uses them.

use core::marker::PhantomData;
use core::ops::{Bound, Deref, Range, RangeBounds};

use postcard_schema::Schema;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::area::Area;

/// What a buffer can hold: data with no pointers and no padding, for which any bytes are valid.
///
/// Numbers and arrays of them qualify. For a struct, derive zerocopy's `FromBytes`, `IntoBytes`
/// and `Immutable`. Avoid `usize`, whose width differs between processors.
pub trait Plain: FromBytes + IntoBytes + Immutable + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Send + Sync + 'static> Plain for T {}

/// Names a whole buffer, a cell or a task's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The graph that made it, or one of the constants here.
    pub graph: u64,
    /// Its index there.
    pub index: u32,
}

impl Key {
    /// In a kernel: its own loans.
    pub const PASSED: u64 = 0;
    /// In a kernel: the buffers that its frame has made.
    pub const MADE: u64 = 1;
    /// The first graph.
    pub const FIRST_GRAPH: u64 = 2;
}

/// Some of a buffer, whatever it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    /// Which buffer.
    pub key: Key,
    /// Which of its bytes.
    pub area: Area,
}

/// How a task uses a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    /// It reads it.
    Read,
    /// It reads and changes it.
    Write,
    /// It replaces it, so the old bytes need not be sent.
    Overwrite,
    /// It fills zeroed room of its own, which is then added to the part.
    Sum,
    /// It has zeroed room of the part's size, and there is no buffer.
    Scratch,
    /// It only hands it on, to tasks that read it.
    PassRead,
    /// It only hands it on, to any tasks.
    PassWrite,
    /// No part, but the end of a list.
    End,
}

impl Mode {
    /// The mode whose number is in the low three bits.
    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        use Mode::{End, Overwrite, PassRead, PassWrite, Read, Scratch, Sum, Write};
        [Read, Write, Overwrite, Sum, Scratch, PassRead, PassWrite, End][bits as usize % 8]
    }

    /// Whether the part may be changed.
    #[inline]
    pub fn writes(self) -> bool {
        !matches!(self, Self::Read | Self::PassRead | Self::End)
    }

    /// Whether the task's body gets memory.
    #[inline]
    pub fn is_lent(self) -> bool {
        !matches!(self, Self::PassRead | Self::PassWrite | Self::End)
    }

    /// The mode of a task that hands the part on to one with this mode.
    pub fn passed(self) -> Self {
        if self.writes() { Self::PassWrite } else { Self::PassRead }
    }
}

/// One task's use of one part. A graph's edges follow from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Use {
    /// Which part.
    pub part: Part,
    /// How.
    pub mode: Mode,
}

impl Use {
    /// What follows each of a kernel's lists.
    pub const END: Self = Self::nameless(0, Mode::End);

    /// Scratch space for `len` items.
    pub fn scratch<T>(len: usize) -> Self {
        Self::nameless(bytes_of::<T>(len), Mode::Scratch)
    }

    const fn nameless(bytes: u64, mode: Mode) -> Self {
        let key = Key { graph: Key::PASSED, index: 0 };
        Self { part: Part { key, area: Area::of(1, bytes) }, mode }
    }
}

/// The size of `len` items.
#[inline]
pub fn bytes_of<T>(len: usize) -> u64 {
    const { assert!(size_of::<T>() > 0, "a buffer's items cannot be empty") };
    (len as u64).saturating_mul(size_of::<T>() as u64)
}

/// A [`Buffer`] or a [`Grid`].
pub trait Handle: Copy {
    #[doc(hidden)]
    fn from_part(part: Part) -> Self;

    #[doc(hidden)]
    fn part(self) -> Part;

    #[doc(hidden)]
    #[inline]
    fn used(self, mode: Mode) -> Use {
        Use { part: self.part(), mode }
    }

    /// The share of one instance: a range of a buffer, or a band of a grid's rows.
    #[doc(hidden)]
    fn share(self, instance: Instance) -> Self;
}

macro_rules! handle {
    ($(#[$about:meta])* $name:ident, |$this:ident, $instance:ident| $share:expr) => {
        $(#[$about])*
        #[derive(Debug)]
        pub struct $name<T>(Part, PhantomData<fn() -> T>);

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $name<T> {}

        impl<T> Handle for $name<T> {
            #[inline]
            fn from_part(part: Part) -> Self {
                Self(part, PhantomData)
            }

            #[inline]
            fn part(self) -> Part {
                self.0
            }

            fn share(self, $instance: Instance) -> Self {
                let $this = self;
                $share
            }
        }

        impl<T> $name<T> {
            /// Lends it to a closure, to read.
            pub fn read(self) -> Read<Self> {
                Read(self)
            }

            /// Lends it to a closure, to read and change.
            pub fn write(self) -> Write<Self> {
                Write(self)
            }
        }
    };
}

handle! {
    /// A handle to a slice of `T` that belongs to a graph: a whole buffer, or a range of one.
    ///
    /// Tasks are ordered only where their parts overlap. To join parts again, use the whole.
    Buffer, |this, instance| this.range(instance.range(this.len()))
}

handle! {
    /// A handle to rows of `T` that belong to a graph: a whole grid, or a tile of one.
    Grid, |this, instance| this.tile(instance.range(this.rows()), ..)
}

impl<T> Buffer<T> {
    /// How many items it has.
    pub fn len(self) -> usize {
        (self.0.area.row_bytes() / bytes_of::<T>(1)) as usize
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Some of its items.
    ///
    /// # Panics
    /// If the range is out of bounds.
    #[track_caller]
    pub fn range(self, items: impl RangeBounds<usize>) -> Self {
        Self::from_part(Grid::from(self).tile(.., items).0)
    }

    /// The items before `middle`, and the rest.
    #[track_caller]
    pub fn split_at(self, middle: usize) -> (Self, Self) {
        (self.range(..middle), self.range(middle..))
    }

    /// Ranges of `len` items each; the last may be shorter.
    #[track_caller]
    pub fn chunks(self, len: usize) -> impl ExactSizeIterator<Item = Self> {
        let range = move |start: usize| start..self.len().min(start.saturating_add(len));
        (0..self.len()).step_by(len).map(move |start| self.range(range(start)))
    }
}

impl<T> From<Buffer<T>> for Grid<T> {
    fn from(row: Buffer<T>) -> Self {
        Self::from_part(row.0)
    }
}

impl<T> Grid<T> {
    /// Its height.
    pub fn rows(self) -> usize {
        self.0.area.rows() as usize
    }

    /// Its width.
    pub fn columns(self) -> usize {
        Buffer::<T>::from_part(self.0).len()
    }

    /// A rectangle of it.
    ///
    /// # Panics
    /// If a range is out of bounds.
    #[track_caller]
    pub fn tile(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let (rows, columns) = (within(rows, self.rows()), within(columns, self.columns()));
        let (top, bottom) = (rows.start as u64, rows.end as u64);
        let (left, right) = (bytes_of::<T>(columns.start), bytes_of::<T>(columns.end));
        let area = self.0.area.part(Area { top, bottom, left, right });
        Self::from_part(Part { area: area.expect("the ranges are within it"), ..self.0 })
    }

    /// One of its rows.
    #[track_caller]
    pub fn row(self, row: usize) -> Buffer<T> {
        Buffer::from_part(self.tile(row..=row, ..).0)
    }
}

#[track_caller]
pub(crate) fn within(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    assert!(start <= end && end <= len, "the range {start}..{end} is not within 0..{len}");
    start..end
}

/// A handle that is only read; see [`Buffer::read`]. It dereferences to the handle.
#[derive(Clone, Copy, Debug)]
pub struct Read<H>(#[doc(hidden)] pub H);

impl<H> Deref for Read<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.0
    }
}

/// A handle that is read and changed; see [`Buffer::write`].
#[derive(Clone, Copy, Debug)]
pub struct Write<H>(#[doc(hidden)] pub H);

/// One of the instances of a task. It can be a kernel's argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Schema)]
pub struct Instance {
    index: u64,
    count: u64,
}

impl Instance {
    /// Each of `count` instances, in order.
    pub fn all(count: usize) -> impl ExactSizeIterator<Item = Self> {
        (0..count).map(move |index| Self { index: index as u64, count: count as u64 })
    }

    /// Which one it is, from 0.
    pub fn index(self) -> usize {
        self.index as usize
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.count as usize
    }

    /// Its share of `0..len`. The shares are in order, and the first are longer by one if need be.
    pub fn range(self, len: usize) -> Range<usize> {
        let (each, extra) = (len as u64 / self.count, len as u64 % self.count);
        let edge = |index: u64| (index * each + index.min(extra)) as usize;
        edge(self.index)..edge(self.index + 1)
    }

    /// Its [share](Self::range) of a buffer's items, or of a grid's rows.
    pub fn part<H: Handle>(self, whole: H) -> H {
        whole.share(self)
    }
}
