//! Kernels' parameters for memory whose old contents do not travel.
//!
//! What such memory held depends on where the task runs, so none of these lets it be seen.

use core::mem::take;
use core::ops::{AddAssign, Deref, DerefMut};

use zerocopy::{FromBytes, IntoBytes};

use crate::buffer::Plain;
use crate::tile::TileMut;

/// A kernel's parameter for a buffer that it only writes. Items that it leaves out become zero.
pub struct Out<'a, T: Plain>(&'a mut [T]);

impl<'a, T: Plain> Out<'a, T> {
    /// Wraps a slice, so that a kernel can be called as a function.
    #[inline]
    pub fn new(items: &'a mut [T]) -> Self {
        Self(items)
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes `items` from the start, as far as they fit, and gives the result.
    #[inline]
    pub fn fill_from(mut self, items: impl IntoIterator<Item = T>) -> &'a mut [T] {
        let (places, mut filled) = (take(&mut self.0), 0);
        places
            .iter_mut()
            .zip(items)
            .for_each(|(place, item)| (*place, filled) = (item, filled + 1));
        places[filled..].as_mut_bytes().fill(0);
        places
    }

    /// The items before `middle`, and the rest.
    #[inline]
    #[track_caller]
    pub fn split_at(mut self, middle: usize) -> (Self, Self) {
        assert!(middle <= self.len(), "there is no item {middle} among {}", self.len());
        let (before, rest) = take(&mut self.0).split_at_mut(middle);
        (Self(before), Self(rest))
    }

    /// Gives its items, all zero.
    #[inline]
    pub fn zeroed(self) -> &'a mut [T] {
        self.fill_from([])
    }
}

impl<T: Plain> Drop for Out<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.as_mut_bytes().fill(0);
        }
    }
}

/// Like [`Out`], for a [`Grid`](crate::buffer::Grid).
pub struct TileOut<'a, T: Plain>(Option<TileMut<'a, T>>);

impl<'a, T: Plain> TileOut<'a, T> {
    /// Wraps a tile, so that a kernel can be called as a function.
    #[inline]
    pub fn new(tile: TileMut<'a, T>) -> Self {
        Self(Some(tile))
    }

    /// Its height.
    pub fn rows(&self) -> usize {
        self.0.as_ref().map_or(0, TileMut::rows)
    }

    /// Its width.
    pub fn columns(&self) -> usize {
        self.0.as_ref().map_or(0, TileMut::columns)
    }

    /// Calls `fill` with each row and its index, and gives the result.
    #[inline]
    pub fn fill_rows(mut self, mut fill: impl FnMut(usize, Out<'_, T>)) -> TileMut<'a, T> {
        let mut tile = self.0.take().expect("it is filled only once");
        tile.iter_mut().enumerate().for_each(|(index, row)| fill(index, Out(row)));
        tile
    }

    /// Gives its items, all zero.
    pub fn zeroed(self) -> TileMut<'a, T> {
        self.fill_rows(|_, _| ())
    }
}

impl<T: Plain> Drop for TileOut<'_, T> {
    fn drop(&mut self) {
        self.0.iter_mut().flat_map(TileMut::iter_mut).for_each(|row| drop(Out(row)));
    }
}

macro_rules! room {
    ($(#[$about:meta])* $name:ident) => {
        $(#[$about])*
        pub struct $name<'a, T>(&'a mut [T]);

        impl<'a, T> $name<'a, T> {
            /// Wraps a slice, so that a kernel can be called as a function.
            pub fn new(items: &'a mut [T]) -> Self {
                Self(items)
            }
        }

        impl<T> Deref for $name<'_, T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                self.0
            }
        }

        impl<T> DerefMut for $name<'_, T> {
            fn deref_mut(&mut self) -> &mut [T] {
                self.0
            }
        }
    };
}

room! {
    /// A kernel's parameter for zeroed room that lasts as long as its task. `task` takes a length.
    Scratch
}

room! {
    /// A kernel's parameter for a buffer that it adds to. The kernel gets zeroed room of its own,
    /// so such tasks run side by side. Their rooms are added to the buffer in the tasks' order.
    Sum
}

/// Adds the items in the second slice to those in the first.
pub type Merge = fn(&mut [u8], &[u8]);

/// The [`Merge`] of a [`Sum`].
pub fn merge<T: Plain + Copy + AddAssign>(totals: &mut [u8], terms: &[u8]) {
    let (Ok(totals), Ok(terms)) = (<[T]>::mut_from_bytes(totals), <[T]>::ref_from_bytes(terms))
    else {
        panic!("a sum's buffer holds another type");
    };
    totals.iter_mut().zip(terms).for_each(|(total, &term)| *total += term);
}
