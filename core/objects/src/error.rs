//! Why a call has no result.

use alloc::boxed::Box;
use alloc::string::String;
use core::any::Any;

use serde::{Deserialize, Serialize};

use crate::route::Receipt;
use crate::sys;

/// Why a call has no result. Unless it says otherwise, the method never started.
#[derive(
    Clone, Debug, PartialEq, Eq, Serialize, Deserialize, postcard_schema::Schema, thiserror::Error,
)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CallError {
    /// The object's constructor returned an error or panicked.
    #[error("`{constructor}` failed: {cause}")]
    Construction { constructor: String, cause: String },

    /// The method panicked. Its object may be half changed, and so has been dropped.
    #[error("`{method}` on {plane} {cause}")]
    Panicked { method: String, plane: String, cause: String },

    /// An earlier method panicked, or ran out of heap.
    #[error("the object is poisoned, since {cause}")]
    Poisoned { cause: String },

    /// A consuming method has taken the object.
    #[error("the object is gone, since a method consumed it")]
    Stale,

    /// A method or a task made more calls than can be held. `take_arguments` gives its values back.
    #[error("the queue to {plane} is full, with {calls} calls and {bytes} bytes waiting")]
    QueueFull { plane: String, calls: u64, bytes: u64 },

    /// There was no room on `plane` for an object, a region or a message, and `take_arguments`
    /// gives the call's values back. With `may_have_run`, the room was needed by the method itself
    /// or by its result. Such a result is kept: taking from the same `Pending` again asks for it.
    #[error(
        "the heap is full on {plane}: {needed} bytes are needed, and {free} of {size} are free{}",
        if *may_have_run { " (the call may have run)" } else { "" }
    )]
    HeapFull { plane: String, needed: u64, free: u64, size: u64, may_have_run: bool },

    /// The owner's process or board has ended, or has been started again since the object was made.
    #[error("{plane} is lost ({cause}): {}", if *may_have_run { "outcome unknown" } else { "never started" })]
    Lost { plane: String, cause: String, may_have_run: bool },

    /// The universe has been dropped.
    #[error("the universe has been dropped")]
    Closed,

    /// The deadline passed. The call goes on, and can be waited for again.
    #[error("the call did not end in time, and is still under way")]
    TimedOut,

    /// A method or a task tried to wait.
    #[error("a method or a task cannot wait for a call: continue with `then` instead")]
    WaitInMethod,

    /// A pointer's region has been freed, or never was.
    #[error("the pointer's region does not exist, or has been freed")]
    Dangling,

    /// A range does not lie within its pointer's region.
    #[error("bytes {start}..{end} are outside a region of {size}")]
    OutOfBounds { start: u64, end: u64, size: u64 },

    /// A kernel returned an error.
    #[error("`{kernel}` failed on {plane}: {cause}")]
    Kernel { kernel: String, plane: String, cause: String },

    /// The call cannot be made as it was given, or its result cannot be sent back.
    #[error("{0}")]
    Invalid(String),
}

/// An error on its way, boxed so that a `Result` of a small value stays in registers.
pub type Fault = Box<Failure>;

/// An error, and what the call can give back.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub(crate) error: CallError,
    pub(crate) arguments: Unused,
    /// The result, if the call has run and its owner keeps that.
    pub(crate) kept: Option<Receipt>,
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        Box::new(Failure { error, arguments: Unused::default(), kept: None })
    }
}

/// The arguments of a call that has no use for them. Dropping them is a user's code.
#[derive(Debug, Default)]
pub struct Unused(Option<Box<dyn Any + Send>>);

impl Unused {
    pub fn new(arguments: impl Any + Send) -> Self {
        Self(Some(sys::in_runtime(|| Box::new(arguments))))
    }

    pub fn is_some(&self) -> bool {
        self.0.is_some()
    }

    /// Takes them, if they are an `A`.
    pub fn take<A: Any>(&mut self) -> Option<A> {
        let arguments = self.0.take_if(|arguments| arguments.is::<A>())?;
        arguments.downcast().ok().map(|arguments| *arguments)
    }
}

impl CallError {
    #[cold]
    pub(crate) fn with(self, arguments: impl Any + Send) -> Fault {
        sys::in_runtime(|| {
            Box::new(Failure { error: self, arguments: Unused::new(arguments), kept: None })
        })
    }

    /// Notes that a want of heap came too late to stop the call.
    pub(crate) fn note_run(&mut self) {
        if let Self::HeapFull { may_have_run, .. } = self {
            *may_have_run = true;
        }
    }

    pub(crate) fn invalid(cause: impl core::fmt::Display) -> Self {
        Self::Invalid(alloc::string::ToString::to_string(&cause))
    }

    pub(crate) fn malformed() -> Self {
        Self::invalid("a message does not match its signature")
    }
}
