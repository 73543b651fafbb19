//! What a closure borrows from its graph, and what the program sees of it between runs.

use std::marker::PhantomData;

use codelet_core::area::Area;
use codelet_core::buffer::{Buffer, Grid, Handle, Key, Mode, Part, Plain, Read, Use, Write};
use codelet_core::call::Task;
use codelet_core::loan::{Arguments, Parameter};
use codelet_core::tile::{Tile, TileMut};
use serde::de::DeserializeOwned;

use super::firing::Encoded;
use super::store::Kind;

/// A handle to a value that a graph owns, and that only closures can use; see
/// [`Graph::cell`](crate::Graph::cell).
#[derive(Debug)]
pub struct Cell<T>(Key, PhantomData<fn(T) -> T>);

impl<T> Clone for Cell<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Cell<T> {}

impl<T> Cell<T> {
    /// # Safety
    /// The root with this key is a cell that holds a `T`.
    pub(super) unsafe fn new(key: Key) -> Self {
        Self(key, PhantomData)
    }

    /// Lends it to a closure as `&T`.
    pub fn read(self) -> Read<Self>
    where
        T: Sync,
    {
        Read(self)
    }

    /// Lends it to a closure as `&mut T`.
    pub fn write(self) -> Write<Self> {
        Write(self)
    }
}

/// The use of a root that holds one value.
pub fn whole_value(key: Key, mode: Mode) -> Use {
    Use { part: Part { key, area: Area::of(1, 1) }, mode }
}

/// What a closure is given, for any lifetime that `Self` outlives.
pub trait Lends<'a, Outlives = &'a Self> {
    /// The type of its parameter.
    type Loan;
}

/// What a closure is given for an [`Access`].
pub type Loan<'a, A> = <A as Lends<'a>>::Loan;

/// What a closure's task uses, and so is ordered by.
///
/// | `Access` | The closure is given |
/// |---|---|
/// | `buffer.read()`, `buffer.write()` | `&[T]`, `&mut [T]` |
/// | `grid.read()`, `grid.write()` | `Tile<T>`, `TileMut<T>` |
/// | `cell.read()`, `cell.write()` | `&T`, `&mut T` |
/// | a [`Task<T>`] | its result |
/// | `access.passed()` | `()` |
/// | a tuple of up to eight, or a `Vec` | the same of loans |
///
/// # Safety
/// `take` takes just the loans that `uses` asks for. Only this crate implements it.
pub unsafe trait Access: for<'a> Lends<'a> + Sized {
    #[doc(hidden)]
    type Shape: Send + 'static;

    #[doc(hidden)]
    fn uses(self, uses: &mut impl FnMut(Use, Kind)) -> Self::Shape;

    /// # Safety
    /// The next loans are those that `uses` asked for when it returned `shape`.
    #[doc(hidden)]
    unsafe fn take<'a>(shape: &Self::Shape, loans: &mut Arguments<'a>) -> Loan<'a, Self>
    where
        Self: 'a;

    /// For a subgraph to use, though the closure itself does not look. The data is not moved.
    fn passed(self) -> Passed<Self> {
        Passed(self)
    }
}

/// See [`Access::passed`].
#[derive(Clone, Copy, Debug)]
pub struct Passed<A>(A);

const SAME: &str = "the loans follow from the same type";

macro_rules! single {
    ($(<$t:ident $(: $bound:path)?> $access:ty => $loan:ty,
        |$this:ident| $used:expr, $kind:ident, |$loans:ident| $take:expr;)*) => {$(
        impl<'a, $t $(: $bound)?> Lends<'a> for $access {
            type Loan = $loan;
        }

        // SAFETY: one loan is asked for and taken. A cell's or a result's has the type of its handle.
        #[allow(unused_unsafe)]
        unsafe impl<$t $(: $bound)?> Access for $access {
            type Shape = ();

            #[inline]
            fn uses(self, uses: &mut impl FnMut(Use, Kind)) {
                let $this = self;
                uses($used, Kind::$kind);
            }

            #[inline]
            unsafe fn take<'a>((): &(), $loans: &mut Arguments<'a>) -> Loan<'a, Self> where Self: 'a {
                // SAFETY: the caller's.
                unsafe { $take }
            }
        }
    )*};
}

fn parameter<'a, P: Parameter<'a>>(loans: &mut Arguments<'a>) -> P {
    loans.take().expect(SAME)
}

fn value<T>(loans: &mut Arguments<'_>) -> std::ptr::NonNull<T> {
    loans.raw().expect(SAME).rows.start.cast()
}

single! {
    <T: Plain> Read<Buffer<T>> => &'a [T], |it| it.0.used(Mode::Read), Data, |loans| parameter(loans);
    <T: Plain> Write<Buffer<T>> => &'a mut [T], |it| it.0.used(Mode::Write), Data, |loans| parameter(loans);
    <T: Plain> Read<Grid<T>> => Tile<'a, T>, |it| it.0.used(Mode::Read), Data, |loans| parameter(loans);
    <T: Plain> Write<Grid<T>> => TileMut<'a, T>, |it| it.0.used(Mode::Write), Data, |loans| parameter(loans);
    <T: Sync> Read<Cell<T>> => &'a T, |it| whole_value(it.0.0, Mode::Read), Cell, |loans| value(loans).as_ref();
    <T> Write<Cell<T>> => &'a mut T, |it| whole_value(it.0.0, Mode::Write), Cell, |loans| value(loans).as_mut();
    <T: DeserializeOwned> Task<T> => T, |it| whole_value(it.result, Mode::Read), Result,
        |loans| value::<Encoded>(loans).as_ref().decode();
}

impl<A> Lends<'_> for Passed<A> {
    type Loan = ();
}

// SAFETY: it skips as many loans as it asks for.
unsafe impl<A: Access> Access for Passed<A> {
    type Shape = usize;

    fn uses(self, uses: &mut impl FnMut(Use, Kind)) -> usize {
        let mut count = 0;
        self.0.uses(&mut |used, kind| {
            uses(Use { mode: used.mode.passed(), ..used }, kind);
            count += 1;
        });
        count
    }

    unsafe fn take<'a>(&count: &usize, loans: &mut Arguments<'a>)
    where
        Self: 'a,
    {
        (0..count).for_each(|_| _ = loans.raw());
    }
}

impl<'a, A: Access> Lends<'a> for Vec<A> {
    type Loan = Vec<Loan<'a, A>>;
}

// SAFETY: each item takes its own, in order.
unsafe impl<A: Access> Access for Vec<A> {
    type Shape = Vec<A::Shape>;

    fn uses(self, uses: &mut impl FnMut(Use, Kind)) -> Self::Shape {
        self.into_iter().map(|item| item.uses(uses)).collect()
    }

    unsafe fn take<'a>(shapes: &Self::Shape, loans: &mut Arguments<'a>) -> Loan<'a, Self>
    where
        Self: 'a,
    {
        // SAFETY: the caller's.
        shapes.iter().map(|shape| unsafe { A::take(shape, loans) }).collect()
    }
}

macro_rules! tuples {
    (@ $($name:ident)*) => {
        impl<'a, $($name: Access),*> Lends<'a> for ($($name,)*) {
            type Loan = ($(Loan<'a, $name>,)*);
        }

        #[allow(non_snake_case, unused, clippy::unused_unit)]
        // SAFETY: each field takes its own, in order.
        unsafe impl<$($name: Access),*> Access for ($($name,)*) {
            type Shape = ($($name::Shape,)*);

            #[inline]
            fn uses(self, uses: &mut impl FnMut(Use, Kind)) -> Self::Shape {
                let ($($name,)*) = self;
                ($($name.uses(uses),)*)
            }

            #[inline]
            unsafe fn take<'a>(($($name,)*): &Self::Shape, loans: &mut Arguments<'a>) -> Loan<'a, Self>
            where
                Self: 'a,
            {
                // SAFETY: the caller's.
                unsafe { ($($name::take($name, loans),)*) }
            }
        }
    };
    () => { tuples!(@); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@ $first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);

/// A [`Buffer`], a [`Grid`] or a [`Cell`], for [`Graph::get`](crate::Graph::get).
///
/// # Safety
/// Each access is one use of the handle, and the first gives no way to change it. Only this crate
/// implements it.
pub unsafe trait Data: Sized {
    #[doc(hidden)]
    type Read: Access;
    #[doc(hidden)]
    type Write: Access;

    #[doc(hidden)]
    fn accesses(self) -> (Self::Read, Self::Write);
}

/// A cell that is read on the one thread that has its graph, and so need not be `Sync`.
pub struct Peek<T>(Cell<T>);

single! {
    <T> Peek<T> => &'a T, |it| whole_value(it.0.0, Mode::Write), Cell, |loans| value(loans).as_ref();
}

macro_rules! data {
    ($(<$t:ident $(: $bound:path)?> $handle:ty, $read:ty, $make:path;)*) => {$(
        // SAFETY: both are one use of it, and the first is lent as a shared reference.
        unsafe impl<$t $(: $bound)?> Data for $handle {
            type Read = $read;
            type Write = Write<Self>;

            fn accesses(self) -> (Self::Read, Self::Write) {
                ($make(self), Write(self))
            }
        }
    )*};
}

data! {
    <T: Plain> Buffer<T>, Read<Self>, Read;
    <T: Plain> Grid<T>, Read<Self>, Read;
    <T> Cell<T>, Peek<T>, Peek;
}
