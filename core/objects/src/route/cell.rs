//! A route's state, in memory that is reused but never freed.
//!
//! A result may be taken after its route has gone. Counting references for that would cost each
//! call two atomic updates, so a cell is `'static`, and goes back to a pool when its route has been
//! dropped and its last container freed.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::state::{Later, State};
use crate::lock::{Guard, Lock};
use crate::sys;

#[derive(Default)]
#[repr(align(128))]
pub struct Cell {
    lock: Lock<State>,
    /// Copies of what the state last said, for those who would rather not take the lock.
    is_crowded: AtomicBool,
    is_listening: AtomicBool,
}

static POOL: sys::Mutex<Vec<&'static Cell>> = sys::Mutex::new(Vec::new());

impl Cell {
    pub fn new(state: State) -> &'static Self {
        let cell = POOL.lock().pop().unwrap_or_else(|| Box::leak(Box::default()));
        cell.with(|own| *own = state);
        cell.is_listening.store(false, Relaxed);
        cell
    }

    /// Takes a turn of the lock, and then does what had to wait for it to be free.
    #[inline(always)]
    pub fn with<R>(&'static self, access: impl FnOnce(&mut State) -> R) -> R {
        self.briefly(|state| {
            state.is_calm = false;
            access(state)
        })
    }

    /// Like `with`, for code that clears [`State::is_calm`] itself whenever it should.
    #[inline(always)]
    pub fn briefly<R>(&'static self, access: impl FnOnce(&mut State) -> R) -> R {
        sys::in_runtime(
            #[inline(always)]
            || {
                let mut guard = self.lock.enter();
                let outcome = guard.with(access);
                if !guard.with(|state| state.is_calm) {
                    self.settle(guard);
                }
                outcome
            },
        )
    }

    #[inline(never)]
    fn settle(&'static self, mut guard: Guard<'_, State>) {
        let aftermath = guard.with(|state| {
            let must_listen = state.must_listen();
            if must_listen || state.is_listening {
                // First, so that a plane which the owner rings for this does not pass it by.
                self.is_listening.store(true, Relaxed);
                state.listen(must_listen);
                self.is_listening.store(state.is_listening, Relaxed);
            }
            let is_crowded = state.is_crowded();
            self.is_crowded.store(is_crowded, Relaxed);
            state.is_calm = !(is_crowded || state.is_listening || state.is_orphan);
            (!state.later.is_empty() || state.is_orphan).then(|| Aftermath::of(state))
        });
        drop(guard);
        if let Some(aftermath) = aftermath {
            sys::without_recursion(move || self.attend_to(aftermath));
        }
    }

    #[inline(never)]
    fn attend_to(&'static self, Aftermath { later, directory, remains }: Aftermath) {
        for deed in later {
            // Wakers and results are users' code, and this may be anyone's thread.
            let outcome = sys::catch(|| match deed {
                Later::Wake(waker) => waker.wake(),
                Later::Discard(reply) => super::claim::discard(reply, &directory),
                Later::Drop(litter) => drop(litter),
            });
            if let Err(cause) = outcome {
                sys::warn(format_args!("dropping or announcing a call's result {cause}"));
            }
        }
        if remains.is_some() {
            // SAFETY: only the route and its containers' claims lead here, and all have gone.
            unsafe { self.lock.forget_favourite() };
            // A model's atomics do not outlive it.
            if !cfg!(loom) {
                POOL.lock().push(self);
            }
        }
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    #[inline]
    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Relaxed)
    }
}

struct Aftermath {
    later: smallvec::SmallVec<Later, 2>,
    directory: crate::directory::WeakDirectory,
    /// The state, if that was its last use.
    remains: Option<Box<State>>,
}

impl Aftermath {
    #[inline(never)]
    fn of(state: &mut State) -> Self {
        let (later, directory) = (core::mem::take(&mut state.later), state.directory.clone());
        let is_over = state.is_orphan && state.containers.are_all_free();
        Self { later, directory, remains: is_over.then(|| Box::new(core::mem::take(state))) }
    }
}
