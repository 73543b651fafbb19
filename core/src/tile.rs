//! A rectangle of a grid, as a task sees it: rows that may have other tasks' items between them.

use core::marker::PhantomData;
use core::ops::{Index, IndexMut, RangeBounds};
use core::ptr::NonNull;

use crate::buffer::within;
use crate::loan::Rows;

/// Where a tile is. All counts are of items.
struct Shape<T> {
    start: NonNull<T>,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<T> Clone for Shape<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Shape<T> {}

impl<T> Shape<T> {
    #[inline]
    fn from_rows(Rows { start, count, bytes, stride }: Rows) -> Option<Self> {
        let (start, size) = (start.cast::<T>(), size_of::<T>());
        let is_whole = start.is_aligned() && bytes % size == 0 && stride % size == 0;
        is_whole.then_some(Self {
            start,
            rows: count,
            columns: bytes / size,
            stride: stride / size,
        })
    }

    #[track_caller]
    fn from_slice(items: NonNull<[T]>, columns: usize) -> Self {
        let len = items.len();
        assert!(len.is_multiple_of(columns), "{len} items are not rows of {columns}");
        Self { start: items.cast(), rows: len / columns.max(1), columns, stride: columns }
    }

    #[inline]
    fn at(self, row: usize, column: usize) -> NonNull<T> {
        let offset = (row * self.stride + column) * size_of::<T>();
        self.start.map_addr(|start| start.saturating_add(offset))
    }

    #[inline]
    #[track_caller]
    fn row(self, row: usize) -> NonNull<[T]> {
        assert!(row < self.rows, "there is no row {row} among {}", self.rows);
        NonNull::slice_from_raw_parts(self.at(row, 0), self.columns)
    }

    #[inline]
    fn slice(self) -> Option<NonNull<[T]>> {
        let is_packed = self.rows <= 1 || self.stride == self.columns;
        is_packed.then(|| NonNull::slice_from_raw_parts(self.start, self.rows * self.columns))
    }

    #[inline]
    #[track_caller]
    fn tile(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let (rows, columns) = (within(rows, self.rows), within(columns, self.columns));
        let start = self.at(rows.start, columns.start);
        Self { start, rows: rows.len(), columns: columns.len(), ..self }
    }
}

/// A kernel's parameter for a [`Grid`](crate::buffer::Grid) that it reads. `tile[row][column]` is
/// an item.
pub struct Tile<'a, T>(Shape<T>, PhantomData<&'a [T]>);

/// A kernel's parameter for a [`Grid`](crate::buffer::Grid) that it reads and changes.
pub struct TileMut<'a, T>(Shape<T>, PhantomData<&'a mut [T]>);

// SAFETY: these are references to rows.
unsafe impl<T: Sync> Send for Tile<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Tile<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Send> Send for TileMut<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for TileMut<'_, T> {}

impl<T> Clone for Tile<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Tile<'_, T> {}

macro_rules! common {
    ($name:ident, $items:ty) => {
        impl<'a, T> $name<'a, T> {
            /// A slice, as rows of `columns` items.
            ///
            /// # Panics
            /// If the last row is not whole.
            #[track_caller]
            pub fn new(items: $items, columns: usize) -> Self {
                Self(Shape::from_slice(items.into(), columns), PhantomData)
            }

            /// `None` if the rows are not whole, aligned items.
            ///
            /// # Safety
            /// Each row could be such a reference to `T`s.
            #[doc(hidden)]
            #[inline]
            pub unsafe fn from_rows(rows: Rows) -> Option<Self> {
                Some(Self(Shape::from_rows(rows)?, PhantomData))
            }

            /// Its height.
            #[inline]
            pub fn rows(&self) -> usize {
                self.0.rows
            }

            /// Its width.
            #[inline]
            pub fn columns(&self) -> usize {
                self.0.columns
            }

            /// The items from the start of one row to the start of the next. It depends on where
            /// the task runs.
            #[inline]
            pub fn stride(&self) -> usize {
                self.0.stride
            }

            /// Its first item, for a library that takes a pointer and a stride.
            #[inline]
            pub fn as_ptr(&self) -> *const T {
                self.0.start.as_ptr()
            }
        }

        impl<T> Index<usize> for $name<'_, T> {
            type Output = [T];

            #[inline]
            fn index(&self, row: usize) -> &[T] {
                // SAFETY: the row is one of those that `self` borrows.
                unsafe { self.0.row(row).as_ref() }
            }
        }
    };
}

common!(Tile, &'a [T]);
common!(TileMut, &'a mut [T]);

impl<'a, T> Tile<'a, T> {
    /// Its rows, from the top.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [T]> + DoubleEndedIterator {
        // SAFETY: each row is borrowed for `'a`.
        (0..self.0.rows).map(move |row| unsafe { self.0.row(row).as_ref() })
    }

    /// A rectangle of it.
    #[inline]
    #[track_caller]
    pub fn tile(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        Self(self.0.tile(rows, columns), PhantomData)
    }

    /// All its items, if there is no gap between its rows.
    #[inline]
    pub fn as_slice(self) -> Option<&'a [T]> {
        // SAFETY: the slice is its rows, and nothing else.
        self.0.slice().map(|items| unsafe { items.as_ref() })
    }
}

impl<'a, T> TileMut<'a, T> {
    /// The same items, to read.
    #[inline]
    pub fn as_tile(&self) -> Tile<'_, T> {
        Tile(self.0, PhantomData)
    }

    /// Like [`as_ptr`](Self::as_ptr), for writing.
    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.start.as_ptr()
    }

    /// Its rows, from the top.
    #[inline]
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> + DoubleEndedIterator {
        let shape = self.0;
        // SAFETY: rows do not overlap, each is given once, and `self` is borrowed meanwhile.
        (0..shape.rows).map(move |row| unsafe { shape.row(row).as_mut() })
    }

    /// A rectangle of it.
    #[inline]
    #[track_caller]
    pub fn tile_mut(
        &mut self,
        rows: impl RangeBounds<usize>,
        columns: impl RangeBounds<usize>,
    ) -> TileMut<'_, T> {
        TileMut(self.0.tile(rows, columns), PhantomData)
    }

    /// The rows above `row`, and the rest.
    #[inline]
    #[track_caller]
    pub fn split_at_row(self, row: usize) -> (Self, Self) {
        (Self(self.0.tile(..row, ..), PhantomData), Self(self.0.tile(row.., ..), PhantomData))
    }

    /// The columns left of `column`, and the rest.
    #[inline]
    #[track_caller]
    pub fn split_at_column(self, column: usize) -> (Self, Self) {
        (Self(self.0.tile(.., ..column), PhantomData), Self(self.0.tile(.., column..), PhantomData))
    }

    /// Exchanges two rows.
    #[inline]
    #[track_caller]
    pub fn swap_rows(&mut self, one: usize, other: usize) {
        let (mut first, mut second) = (self.0.row(one), self.0.row(other));
        if one != other {
            // SAFETY: two rows do not overlap, and `self` is borrowed.
            unsafe { first.as_mut().swap_with_slice(second.as_mut()) };
        }
    }

    /// All its items, if there is no gap between its rows.
    #[inline]
    pub fn into_slice(self) -> Option<&'a mut [T]> {
        // SAFETY: the slice is its rows, and nothing else.
        self.0.slice().map(|mut items| unsafe { items.as_mut() })
    }
}

impl<T> IndexMut<usize> for TileMut<'_, T> {
    #[inline]
    fn index_mut(&mut self, row: usize) -> &mut [T] {
        // SAFETY: the row is one of those that `self` borrows, and `self` is borrowed in turn.
        unsafe { self.0.row(row).as_mut() }
    }
}
