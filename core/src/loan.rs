//! Turning the memory lent to a task into the parameters that its body takes.

use core::marker::PhantomData;
use core::ops::Range;
use core::ptr::NonNull;

use crate::area::Area;
use crate::buffer::{Handle, Key, Mode, Part, Plain, Read};
use crate::tile::{Tile, TileMut};
use crate::view::{Out, Scratch, Sum, TileOut};

/// The buffers lent to a task do not fit its signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its arguments do not match its signature")]
pub struct BadArguments;

/// Rows of bytes, where this processor can reach them.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The first byte.
    pub start: NonNull<u8>,
    /// How many rows there are.
    pub count: usize,
    /// The length of each.
    pub bytes: usize,
    /// The distance from the start of one to the start of the next.
    pub stride: usize,
}

impl Rows {
    /// Rows that follow each other with no gap.
    #[inline]
    pub fn packed(start: NonNull<u8>, count: usize, bytes: usize) -> Self {
        Self { start, count, bytes, stride: bytes }
    }

    /// A rectangle of these.
    ///
    /// # Panics
    /// If it is not within them.
    #[inline]
    pub fn part(self, area: Area) -> Self {
        assert!(self.area().contains(area));
        let offset = area.top as usize * self.stride + area.left as usize;
        let start = self.start.map_addr(|start| start.saturating_add(offset));
        Self { start, count: area.rows() as usize, bytes: area.row_bytes() as usize, ..self }
    }

    /// Their size.
    #[inline]
    pub fn area(self) -> Area {
        Area::of(self.count as u64, self.bytes as u64)
    }

    /// One of them.
    #[inline]
    pub fn row(self, index: usize) -> NonNull<[u8]> {
        let start = self.start.map_addr(|start| start.saturating_add(index * self.stride));
        NonNull::slice_from_raw_parts(start, self.bytes)
    }

    /// Copies them to rows of the same size.
    ///
    /// # Safety
    /// These can be read and those written, and they do not overlap.
    pub unsafe fn copy_to(self, to: Self) {
        assert_eq!(self.area(), to.area());
        let is_packed = self.stride == self.bytes && to.stride == to.bytes;
        let (rows, bytes) =
            if is_packed { (1, self.count * self.bytes) } else { (self.count, self.bytes) };
        for row in 0..rows {
            // SAFETY: the caller's.
            unsafe { self.row(row).cast::<u8>().copy_to_nonoverlapping(to.row(row).cast(), bytes) };
        }
    }

    /// Fills them with zeros.
    ///
    /// # Safety
    /// They can be written.
    pub unsafe fn clear(self) {
        // SAFETY: the caller's.
        (0..self.count)
            .for_each(|row| unsafe { self.row(row).cast::<u8>().write_bytes(0, self.bytes) });
    }
}

/// One of a task's uses, as its unit has it.
#[derive(Clone, Copy, Debug)]
pub struct Loan {
    /// The bytes. If the mode lends none, only their size has a meaning.
    pub rows: Rows,
    /// What the task may do.
    pub mode: Mode,
}

type Lender<'a> = &'a dyn Fn(usize) -> Option<Loan>;

/// A task's loans, each of which can be taken once, in order.
pub struct Arguments<'a> {
    lender: Lender<'a>,
    remaining: Range<usize>,
}

impl<'a> Arguments<'a> {
    /// Loans `0..count` of `lender`.
    ///
    /// # Safety
    /// For `'a`, the rows of each loan whose mode lends them are valid, initialised and apart from
    /// each other, and nothing else writes them. Nothing else, no other loan either, reads those
    /// whose mode writes them.
    #[inline]
    pub unsafe fn new(count: usize, lender: Lender<'a>) -> Self {
        Self { lender, remaining: 0..count }
    }

    /// No loans.
    #[inline]
    pub fn none() -> Self {
        Self { lender: &|_| None, remaining: 0..0 }
    }

    /// The same loans, for a shorter time.
    #[inline]
    pub fn reborrow(&mut self) -> Arguments<'_> {
        Arguments { lender: self.lender, remaining: self.remaining.clone() }
    }

    /// Takes the next loan as it is.
    #[inline]
    pub fn raw(&mut self) -> Result<Loan, BadArguments> {
        self.remaining.next().and_then(self.lender).ok_or(BadArguments)
    }

    /// Takes the next parameter.
    #[inline]
    pub fn take<P: Parameter<'a>>(&mut self) -> Result<P, BadArguments> {
        P::take(self)
    }

    /// Checks that no loan is left over.
    #[inline]
    pub fn finish(self) -> Result<(), BadArguments> {
        if self.remaining.is_empty() { Ok(()) } else { Err(BadArguments) }
    }

    /// Takes the loans before the next end of a list.
    #[inline]
    fn list(&mut self) -> Result<Self, BadArguments> {
        let start = self.remaining.start;
        while self.raw()?.mode != Mode::End {}
        Ok(Self { lender: self.lender, remaining: start..self.remaining.start - 1 })
    }

    fn each<P: Parameter<'a>>(mut self) -> impl ExactSizeIterator<Item = P> {
        self.remaining.clone().map(move |_| self.take().expect("a listed buffer has its type"))
    }
}

/// A type that a kernel's body makes from its loans.
#[diagnostic::on_unimplemented(note = "a buffer's items are `Plain` data")]
pub trait Parameter<'a>: Sized {
    /// Takes it from the next of them.
    fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments>;
}

impl<'a, T: Plain> Parameter<'a> for Tile<'a, T> {
    #[inline]
    fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
        let Loan { rows, mode } = loans.raw()?;
        // SAFETY: `Arguments::new` vouches for the rows, which are no longer offered for writing.
        mode.is_lent().then(|| unsafe { Self::from_rows(rows) }).flatten().ok_or(BadArguments)
    }
}

impl<'a, T: Plain> Parameter<'a> for TileMut<'a, T> {
    #[inline]
    fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
        let Loan { rows, mode } = loans.raw()?;
        let is_writable = mode.is_lent() && mode.writes();
        // SAFETY: `Arguments::new` vouches for the rows, and they are never given out again.
        is_writable.then(|| unsafe { Self::from_rows(rows) }).flatten().ok_or(BadArguments)
    }
}

impl<'a, T: Plain> Parameter<'a> for &'a [T] {
    #[inline]
    fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
        loans.take::<Tile<T>>()?.as_slice().ok_or(BadArguments)
    }
}

impl<'a, T: Plain> Parameter<'a> for &'a mut [T] {
    #[inline]
    fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
        loans.take::<TileMut<T>>()?.into_slice().ok_or(BadArguments)
    }
}

macro_rules! wrappers {
    ($($name:ident)*) => {$(
        impl<'a, T: Plain> Parameter<'a> for $name<'a, T> {
            #[inline]
            fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
                loans.take().map(Self::new)
            }
        }
    )*};
}

wrappers!(Out TileOut Scratch Sum);

/// A handle counts from the corner of the loan that it stands for.
impl<H: Handle> Parameter<'_> for H {
    fn take(loans: &mut Arguments<'_>) -> Result<Self, BadArguments> {
        let key = Key { graph: Key::PASSED, index: loans.remaining.start as u32 };
        Ok(H::from_part(Part { key, area: loans.raw()?.rows.area() }))
    }
}

impl<H: Handle> Parameter<'_> for Read<H> {
    fn take(loans: &mut Arguments<'_>) -> Result<Self, BadArguments> {
        loans.take().map(Read)
    }
}

macro_rules! list {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        pub struct $name<'a, T> {
            loans: Arguments<'a>,
            items: PhantomData<T>,
        }

        impl<'a, T: Plain> Parameter<'a> for $name<'a, T> {
            #[inline]
            fn take(loans: &mut Arguments<'a>) -> Result<Self, BadArguments> {
                Ok(Self { loans: loans.list()?, items: PhantomData })
            }
        }

        impl<T> $name<'_, T> {
            /// How many buffers there are.
            pub fn len(&self) -> usize {
                self.loans.remaining.len()
            }

            /// Whether there are none.
            pub fn is_empty(&self) -> bool {
                self.loans.remaining.is_empty()
            }
        }
    };
}

list! {
    /// A kernel's parameter for any number of buffers, each lent as `&[T]`.
    Inputs
}

list! {
    /// A kernel's parameter for any number of buffers, each lent as `&mut [T]`.
    Outputs
}

impl<'a, T: Plain> Inputs<'a, T> {
    /// The buffers, in the order in which they were given.
    ///
    /// # Panics
    /// If a delegating kernel passed on buffers of another type.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a [T]> + use<'a, T> {
        // These are only ever taken for reading, so they can be taken again.
        Arguments { lender: self.loans.lender, remaining: self.loans.remaining.clone() }.each()
    }
}

impl<T: Plain> Outputs<'_, T> {
    /// The buffers, in the order in which they were given.
    ///
    /// # Panics
    /// If a delegating kernel passed on buffers of another type.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        self.loans.reborrow().each()
    }
}
