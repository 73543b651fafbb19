//! A kernel with its arguments, some of which may be the results of tasks that have yet to run.

use core::convert::Infallible;
use core::marker::PhantomData;

use postcard::ser_flavors::Flavor;
use serde::Serialize;

use crate::buffer::{Key, Use};
use crate::kernel::Kernel;

/// A kernel and its arguments, ready to be added to a graph or spawned.
#[must_use = "a call does nothing until it is added to a graph"]
pub struct Call<K: Kernel, U> {
    #[doc(hidden)]
    pub arguments: K::Arguments,
    #[doc(hidden)]
    pub uses: U,
}

impl<K: Kernel, U: Iterator<Item = Use>> Call<K, U> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(arguments: K::Arguments, uses: U) -> Self {
        Self { arguments, uses }
    }
}

/// A task of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    #[doc(hidden)]
    pub graph: u32,
    #[doc(hidden)]
    pub index: u32,
}

impl TaskId {
    /// How many tasks its graph had before it.
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// A task of a graph that returns a `T`. It can be the argument of later tasks, and converts to a
/// [`TaskId`].
#[derive(Debug)]
pub struct Task<T> {
    #[doc(hidden)]
    pub id: TaskId,
    #[doc(hidden)]
    pub result: Key,
    output: PhantomData<fn() -> T>,
}

impl<T> Clone for Task<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Task<T> {}

impl<T> From<Task<T>> for TaskId {
    fn from(task: Task<T>) -> Self {
        task.id
    }
}

/// What adding a call to a graph gives: a [`TaskId`], or a [`Task`].
pub trait Added: Copy + Into<TaskId> {
    #[doc(hidden)]
    fn new(id: TaskId, result: Key) -> Self;
}

impl Added for TaskId {
    #[inline]
    fn new(id: TaskId, _: Key) -> Self {
        id
    }
}

impl<T> Added for Task<T> {
    fn new(id: TaskId, result: Key) -> Self {
        Self { id, result, output: PhantomData }
    }
}

/// The result of a spawned task. A procedure can pass it to other tasks, or return it.
#[derive(Clone, Copy, Debug)]
pub struct Later<T>(pub(crate) Fate<T>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate<T> {
    Known(T),
    /// That of the spawned task with this index. As wide as most results, so that a `Later` comes
    /// back in two registers.
    Spawned(usize),
}

impl<T> From<T> for Later<T> {
    #[inline(always)]
    fn from(value: T) -> Self {
        Self(Fate::Known(value))
    }
}

/// Where a plain argument comes from, if it is not given.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// A result in a graph.
    Result(Key),
    /// The task that the running procedure spawned with this index.
    Spawned(usize),
}

/// One plain argument.
pub type Argument<T> = Result<T, Source>;

/// What a kernel's plain parameter of type `T` takes: a `T`, a [`Task<T>`] or a [`Later<T>`].
#[diagnostic::on_unimplemented(
    message = "expected `{T}`, or a task that returns one, and found `{Self}`"
)]
pub trait Arg<T> {
    #[doc(hidden)]
    fn argument(self) -> Argument<T>;
}

impl<T> Arg<T> for T {
    #[inline(always)]
    fn argument(self) -> Argument<T> {
        Ok(self)
    }
}

impl<T> Arg<T> for Task<T> {
    fn argument(self) -> Argument<T> {
        Err(Source::Result(self.result))
    }
}

impl<T> Arg<T> for Later<T> {
    #[inline(always)]
    fn argument(self) -> Argument<T> {
        match self.0 {
            Fate::Known(value) => Ok(value),
            Fate::Spawned(index) => Err(Source::Spawned(index)),
        }
    }
}

/// Takes down a call's plain arguments, in order.
pub trait Recorder {
    /// One that is given.
    fn value(&mut self, value: &impl Serialize);
    /// One that is awaited.
    fn source(&mut self, source: Source);
}

/// A call's plain arguments, as nested pairs that end in `()`.
pub trait ArgumentList: Sized {
    /// The same pairs, of values.
    type Values;

    /// Whether every one is given.
    fn is_known(&self) -> bool;
    /// The values, if every one is given.
    fn values(self) -> Option<Self::Values>;
    /// Shows each to `recorder`.
    fn record(&self, recorder: &mut impl Recorder);
}

impl ArgumentList for () {
    type Values = ();

    #[inline(always)]
    fn is_known(&self) -> bool {
        true
    }

    #[inline(always)]
    fn values(self) -> Option<()> {
        Some(())
    }

    #[inline]
    fn record(&self, _: &mut impl Recorder) {}
}

impl<T: Serialize, Rest: ArgumentList> ArgumentList for (Argument<T>, Rest) {
    type Values = (T, Rest::Values);

    #[inline(always)]
    fn is_known(&self) -> bool {
        self.0.is_ok() && self.1.is_known()
    }

    #[inline(always)]
    fn values(self) -> Option<Self::Values> {
        Some((self.0.ok()?, self.1.values()?))
    }

    #[inline]
    fn record(&self, recorder: &mut impl Recorder) {
        match &self.0 {
            Ok(value) => recorder.value(value),
            Err(source) => recorder.source(*source),
        }
        self.1.record(recorder);
    }
}

/// A value's `Serialize` refused, or needs more than postcard offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("one of its values cannot be encoded: handles and planes travel only in calls on objects")]
pub struct Unencodable;

/// Encodes a value, and gives the bytes to `sink` piece by piece. The encoding of a tuple is that
/// of its fields, one after another.
#[inline]
pub fn encode(value: &impl Serialize, sink: impl FnMut(&[u8])) -> Result<(), Unencodable> {
    struct Sink<F>(F);

    impl<F: FnMut(&[u8])> Flavor for Sink<F> {
        type Output = ();
        type PushError = Infallible;
        type FinalizeError = Infallible;

        #[inline]
        fn try_push(&mut self, byte: u8) -> Result<(), Infallible> {
            self.try_extend(&[byte])
        }

        #[inline]
        fn try_extend(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
            self.0(bytes);
            Ok(())
        }

        fn finalize(self) -> Result<(), Infallible> {
            Ok(())
        }
    }

    postcard::serialize_with_flavor(value, Sink(sink)).map_err(|_| Unencodable)
}
