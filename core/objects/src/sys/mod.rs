//! What differs between an operating system and bare metal. One module here picks which.

#[cfg(target_os = "none")]
#[allow(unsafe_code)]
mod bare;
#[cfg(not(target_os = "none"))]
mod courtesy;
#[cfg(not(target_os = "none"))]
mod hosted;
#[cfg(not(target_os = "none"))]
mod wait;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::string::ToString;
use core::cell::{Cell, RefCell};
use core::fmt::Display;

#[cfg(target_os = "none")]
pub(crate) use bare::*;
use codelet_core::kernel::Fingerprint;
#[cfg(not(target_os = "none"))]
pub use courtesy::give_way;
#[cfg(not(target_os = "none"))]
pub use hosted::*;
#[cfg(not(target_os = "none"))]
pub(crate) use wait::wait_for;

use self::atomic::{AtomicU32, Ordering};
use crate::encoding::Baggage;
use crate::{CallError, Plane};

/// Atomics that have compare-and-swap, even if the core does not.
pub(crate) mod atomic {
    #[cfg(target_has_atomic = "ptr")]
    pub use core::sync::atomic::*;

    #[cfg(not(target_has_atomic = "ptr"))]
    pub use portable_atomic::*;
}

/// The method of `Wake`, as a call of a function. Without compare-and-swap, it has no `self`.
macro_rules! wake_by {
    ($function:path) => {
        #[cfg(target_has_atomic = "ptr")]
        fn wake(self: Arc<Self>) {
            $function(self);
        }

        #[cfg(not(target_has_atomic = "ptr"))]
        fn wake(this: Arc<Self>) {
            $function(this);
        }
    };
}
pub(crate) use wake_by;

/// Atomics and cells, which loom replaces.
pub(crate) mod sync {
    #[cfg(not(loom))]
    pub use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence};

    #[cfg(not(loom))]
    pub use super::atomic::AtomicBool;

    #[cfg(loom)]
    pub use loom::cell::UnsafeCell;
    #[cfg(loom)]
    pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering, fence};

    #[cfg(not(loom))]
    #[derive(Default)]
    pub struct UnsafeCell<T>(core::cell::UnsafeCell<T>);

    #[cfg(not(loom))]
    impl<T> UnsafeCell<T> {
        pub fn new(value: T) -> Self {
            Self(core::cell::UnsafeCell::new(value))
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }
}

/// What a thread or a core knows of itself.
#[derive(Default)]
pub struct Local {
    /// The plane that it is running methods or tasks for.
    pub(crate) plane: RefCell<Option<Plane>>,
    /// The handles of the message that it is encoding or decoding.
    pub(crate) baggage: Cell<Option<Baggage>>,
    /// While it runs a task that its manager could recall: what prevents that, if it is in time.
    pub(crate) commit: Cell<Option<&'static dyn Fn() -> bool>>,
    is_in_runtime: Cell<bool>,
    #[cfg(target_os = "none")]
    epilogue: Cell<Option<Deed<CallError>>>,
    /// How many calls and tasks have run out of heap.
    #[cfg(target_os = "none")]
    abandoned: Cell<u32>,
    /// How deep it is in `without_recursion`, and what that has put off.
    depth: Cell<u8>,
    put_off: RefCell<VecDeque<Deed<()>>>,
}

type Deed<T> = Box<dyn FnOnce(T)>;

impl Local {
    /// The state of a thread that is no plane.
    pub const fn new() -> Self {
        Self {
            plane: RefCell::new(None),
            baggage: Cell::new(None),
            commit: Cell::new(None),
            is_in_runtime: Cell::new(false),
            #[cfg(target_os = "none")]
            epilogue: Cell::new(None),
            #[cfg(target_os = "none")]
            abandoned: Cell::new(0),
            depth: Cell::new(0),
            put_off: RefCell::new(VecDeque::new()),
        }
    }

    /// Whether a core is changing the runtime's own state, and so must not be abandoned.
    pub fn is_in_runtime(&self) -> bool {
        self.is_in_runtime.get()
    }
}

/// Whether this thread is running methods or tasks, and so must not wait on the runtime.
#[inline]
pub fn is_plane() -> bool {
    with_local(|local| local.plane.borrow().is_some()).unwrap_or(false)
}

/// Whether the task in hand, if there is one, may make calls. It then never runs again.
#[inline(always)]
pub(crate) fn may_call() -> bool {
    #[cold]
    fn commit(local: &Local) -> bool {
        local.commit.get().is_some_and(|commit| commit()) && local.commit.take().is_some()
    }
    with_local(|local| local.commit.get().is_none() || commit(local)).unwrap_or(true)
}

/// Does `deed`, which must not unwind, now or before the outermost such call returns. One call's
/// end can end another, and so on down a queue of any length.
#[inline(never)]
pub(crate) fn without_recursion(deed: impl FnOnce() + 'static) {
    const DEEPEST: u8 = 8;
    let Some(depth) = with_local(|local| local.depth.replace(local.depth.get() + 1)) else {
        return deed();
    };
    if depth < DEEPEST {
        deed();
    } else {
        with_local(|local| local.put_off.borrow_mut().push_back(Box::new(|()| deed())));
    }
    while depth == 0
        && let Some(deed) = with_local(|local| local.put_off.borrow_mut().pop_front()).flatten()
    {
        deed(());
    }
    with_local(|local| local.depth.set(depth));
}

static WARN: spin::Once<fn(&str)> = spin::Once::new();

/// Sets where warnings go. The first call decides.
pub fn warn_through(sink: fn(&str)) {
    WARN.call_once(|| sink);
}

/// Logs a warning, unless it is the same as the last.
pub(crate) fn warn(message: impl Display) {
    static LAST: AtomicU32 = AtomicU32::new(0);
    let message = message.to_string();
    let hash = Fingerprint::of(&message).0 as u32;
    if let Some(sink) = WARN.get().filter(|_| LAST.swap(hash, Ordering::Relaxed) != hash) {
        sink(&message);
    }
}

/// Says that a call failed, since no one else will.
#[cold]
pub(crate) fn warn_unheard(error: &CallError) {
    warn(format_args!("a call whose result was dropped has failed: {error}"));
}
