//! Giving a graph its data, and looking at that between runs.

use std::sync::atomic::Ordering::Relaxed;

use codelet_core::area::Area;
use codelet_core::buffer::{Buffer, Grid, Handle, Key, Mode, Part, Plain, bytes_of};
use codelet_core::call::Task;
use codelet_core::loan::{self, Arguments};
use serde::de::DeserializeOwned;
use zerocopy::IntoBytes;

use super::Graph;
use super::access::{Access, Cell, Data, Loan};
use super::store::{Kind, Shape, Word};

/// Buffers cut from one allocation; see [`Graph::buffers`].
#[derive(Debug)]
pub struct Buffers<T> {
    /// The first one's key, and the size of all.
    whole: Buffer<T>,
    len: usize,
}

impl<T> Clone for Buffers<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Buffers<T> {}

impl<T> Buffers<T> {
    /// One of the buffers.
    ///
    /// # Panics
    /// If there are not that many.
    #[inline]
    pub fn at(self, index: usize) -> Buffer<T> {
        let (start, key) = (index.saturating_mul(self.len), self.whole.part().key);
        assert!(
            start < self.whole.len().max(1),
            "there is no buffer {index} among {}",
            self.iter().len()
        );
        handle(
            Key { index: key.index + index as u32, ..key },
            row::<T>(self.len.min(self.whole.len() - start)),
        )
    }

    /// Each of the buffers, in order. An empty allocation makes one empty buffer.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Buffer<T>> {
        (0..self.whole.len().div_ceil(self.len).max(1)).map(move |index| self.at(index))
    }
}

#[inline]
fn handle<H: Handle>(key: Key, area: Area) -> H {
    H::from_part(Part { key, area })
}

#[inline]
fn row<T>(len: usize) -> Area {
    Area::of(1, bytes_of::<T>(len))
}

#[track_caller]
fn rows<T>(len: usize, columns: usize) -> Area {
    assert!(len.is_multiple_of(columns), "{len} items are not rows of {columns}");
    Area::of((len / columns.max(1)) as u64, bytes_of::<T>(columns))
}

impl<'env> Graph<'env> {
    /// Makes a buffer that the graph owns.
    pub fn buffer<T: Plain>(&mut self, items: Vec<T>) -> Buffer<T> {
        let area = row::<T>(items.len());
        handle(self.own(items, Shape::Rows(area)), area)
    }

    /// Makes a buffer of zeros. It takes none of the host's memory until it is used there, so a
    /// kernel with an `Out` parameter can fill it where it will live.
    ///
    /// # Panics
    /// If there is no room for it.
    pub fn zeroed<T: Plain>(&mut self, len: usize) -> Buffer<T> {
        self.zeroed_grid(1, len).row(0)
    }

    /// Cuts one allocation into buffers of `len` items each; the last may be shorter. Unlike the
    /// [chunks](Buffer::chunks) of one buffer they cannot be joined, and take no memory to track.
    ///
    /// # Panics
    /// If `len` is 0.
    pub fn buffers<T: Plain>(&mut self, items: Vec<T>, len: usize) -> Buffers<T> {
        assert!(len > 0, "buffers cannot be cut to a length of 0");
        let (area, piece) = (row::<T>(items.len()), len.saturating_mul(size_of::<T>()));
        Buffers { whole: handle(self.own(items, Shape::Pieces(piece)), area), len }
    }

    /// Makes a grid that the graph owns, of rows of `columns` items.
    ///
    /// # Panics
    /// If the last row is not whole.
    #[track_caller]
    pub fn grid<T: Plain>(&mut self, items: Vec<T>, columns: usize) -> Grid<T> {
        let area = rows::<T>(items.len(), columns);
        handle(self.own(items, Shape::Rows(area)), area)
    }

    /// Like [`zeroed`](Self::zeroed), for a grid.
    pub fn zeroed_grid<T: Plain>(&mut self, rows: usize, columns: usize) -> Grid<T> {
        let area = Area::of(rows as u64, bytes_of::<T>(columns));
        if self.tasks.store.is_spread {
            return handle(self.reserve::<T>(area), area);
        }
        let items = T::new_vec_zeroed(rows.saturating_mul(columns));
        let items = items.unwrap_or_else(|_| panic!("there is no room for {} bytes", area.bytes()));
        handle(self.own(items, Shape::Rows(area)), area)
    }

    /// Takes only addresses, so that the whole can be larger than this machine's memory.
    fn reserve<T: Plain>(&mut self, area: Area) -> Key {
        let (size, store) = (area.bytes() as usize, &mut self.tasks.store);
        let key = if size < 1 << 20 {
            let items = T::new_vec_zeroed(size / size_of::<T>().max(1)).expect("it is small");
            store.add_owned(items, |items| items.as_mut_bytes(), Shape::Rows(area))
        } else {
            let map = memmap2::MmapOptions::new().len(size).no_reserve_swap().map_anon();
            let map =
                map.unwrap_or_else(|cause| panic!("there is no room for {size} bytes: {cause}"));
            store.add_owned(map, |map| map, Shape::Rows(area))
        };
        let spread = store.spread(Word::whole(key.index, Mode::Read));
        spread.inspect(|(spread, _)| spread.is_blank.store(true, Relaxed));
        key
    }

    fn own<T: Plain>(&mut self, items: Vec<T>, shape: Shape) -> Key {
        self.tasks.store.add_owned(items, |items| items.as_mut_bytes(), shape)
    }

    /// Makes a buffer of borrowed items, which tasks can only read.
    pub fn lend<T: Plain>(&mut self, items: &'env [T]) -> Buffer<T> {
        let area = row::<T>(items.len());
        handle(self.tasks.store.add_lent(items.as_bytes(), Shape::Rows(area)), area)
    }

    /// Makes a buffer of borrowed items.
    pub fn lend_mut<T: Plain>(&mut self, items: &'env mut [T]) -> Buffer<T> {
        let area = row::<T>(items.len());
        handle(self.tasks.store.add_lent_mut(items.as_mut_bytes(), Shape::Rows(area)), area)
    }

    /// Like [`lend`](Self::lend), for a [grid](Self::grid).
    #[track_caller]
    pub fn lend_grid<T: Plain>(&mut self, items: &'env [T], columns: usize) -> Grid<T> {
        let area = rows::<T>(items.len(), columns);
        handle(self.tasks.store.add_lent(items.as_bytes(), Shape::Rows(area)), area)
    }

    /// Like [`lend_mut`](Self::lend_mut), for a [grid](Self::grid).
    #[track_caller]
    pub fn lend_grid_mut<T: Plain>(&mut self, items: &'env mut [T], columns: usize) -> Grid<T> {
        let area = rows::<T>(items.len(), columns);
        handle(self.tasks.store.add_lent_mut(items.as_mut_bytes(), Shape::Rows(area)), area)
    }

    /// Makes a cell: a value of any type that closures share, ordered as for a buffer.
    pub fn cell<T: Send + 'env>(&mut self, value: T) -> Cell<T> {
        // SAFETY: it has just been made so.
        unsafe { Cell::new(self.tasks.store.add_value(Kind::Cell, value)) }
    }

    /// A buffer's slice, a grid's [`Tile`](codelet_core::tile::Tile) or a cell's value, between
    /// runs. If the latest copy is on an array or another machine, this fetches it.
    ///
    /// # Panics
    /// If it is another graph's, or its only copy was on a machine that is lost.
    #[track_caller]
    pub fn get<'a, D: Data<Read: 'a>>(&'a self, data: D) -> Loan<'a, D::Read> {
        // SAFETY: it is only read, and all that writes it borrows `self` mutably.
        unsafe { self.look(data.accesses().0) }
    }

    /// Like [`get`](Self::get), to change it.
    ///
    /// # Panics
    /// If it is another graph's, or was lent only for reading.
    #[track_caller]
    pub fn get_mut<'a, D: Data<Write: 'a>>(&'a mut self, data: D) -> Loan<'a, D::Write> {
        // SAFETY: `self` is borrowed mutably.
        unsafe { self.look(data.accesses().1) }
    }

    /// What a task returned when it last ran.
    ///
    /// # Panics
    /// If it has never run, or is another graph's.
    #[track_caller]
    pub fn value<T: DeserializeOwned>(&self, task: Task<T>) -> T {
        // SAFETY: it is only read, and all that writes it borrows `self` mutably.
        unsafe { self.look(task) }
    }

    /// # Safety
    /// `access` has one use, and nothing conflicts with its loan for `'a`.
    #[track_caller]
    unsafe fn look<'a, A: Access + 'a>(&'a self, access: A) -> Loan<'a, A> {
        let mut only = None;
        let shape = access.uses(&mut |used, kind| only = Some((used, kind)));
        let (used, kind) = only.expect("it has one use");
        let spot = self.tasks.store.own_spot(used, kind);
        if let Err(cause) = spot.bring_home(used.mode) {
            panic!("cannot fetch a buffer: {cause}");
        }
        let mode: Mode = used.mode;
        let lender = |_| Some(loan::Loan { rows: spot.rows, mode });
        // SAFETY: the bytes live as long as `self`, and the caller vouches for the rest. What is
        // taken points to them and not to the lender, so only they need last for `'a`.
        unsafe {
            let mut loans =
                std::mem::transmute::<Arguments<'_>, Arguments<'a>>(Arguments::new(1, &lender));
            A::take(&shape, &mut loans)
        }
    }
}
