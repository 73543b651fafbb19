//! A lock that costs its usual user no atomic update and no fence.
//!
//! One such instruction for each call would make the caller wait for its last message to leave the
//! store buffer, and so stop calls from overlapping. A thread that takes the lock many times in a
//! row becomes its *favourite*, and enters as follows while the bias lasts:
//!
//! ```text
//!   favourite                  anyone else, holding the ordinary lock
//!   1. set `is_inside`         a. clear `is_biased`
//!   2. light fence             b. heavy fence
//!   3. `is_biased`: enter      c. wait until `is_inside` is clear
//! ```
//!
//! Only one thread is ever the favourite, so `is_inside` has one writer.

use core::sync::atomic::compiler_fence;

use crate::sys;
use crate::sys::sync::{AtomicBool, AtomicUsize, Ordering, UnsafeCell};

/// The turns in a row that earn the bias, and so that pay for losing it.
const STREAK: usize = if cfg!(loom) { 1 } else { 256 };

#[derive(Default)]
pub struct Lock<T> {
    is_held: AtomicBool,
    is_biased: AtomicBool,
    is_inside: AtomicBool,
    /// The favourite's token, or 0.
    favourite: AtomicUsize,
    /// The last holder's token and its turns in a row, under the ordinary lock.
    streak: UnsafeCell<(usize, usize)>,
    value: UnsafeCell<T>,
}

// SAFETY: a guard gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

/// A turn of the lock.
pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// What to clear at the end.
    flag: &'a AtomicBool,
}

impl<T> Guard<'_, T> {
    #[inline(always)]
    pub fn with<R>(&mut self, access: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: `enter` has shut out everyone else, and refuses to be re-entered.
        self.lock.value.with_mut(
            #[inline(always)]
            |value| access(unsafe { &mut *value }),
        )
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // Release: pairs with each Acquire below.
        self.flag.store(false, Ordering::Release);
    }
}

impl<T> Lock<T> {
    /// Takes the lock, which this thread must not hold.
    #[inline(always)]
    pub fn enter(&self) -> Guard<'_, T> {
        if sys::has_bias_token(self.favourite.load(Ordering::Relaxed)) {
            assert!(!self.is_inside.load(Ordering::Relaxed), "the lock is not re-entrant");
            self.is_inside.store(true, Ordering::Relaxed);
            let inside = Guard { lock: self, flag: &self.is_inside };
            // A thread has a token only where the heavy fence is enough, or in a model.
            if cfg!(loom) {
                sys::light_fence()
            } else {
                compiler_fence(Ordering::SeqCst)
            }
            // Only this thread sets it, when it holds the lock and so has seen all others' work.
            if self.is_biased.load(Ordering::Relaxed) {
                return inside;
            }
        }
        self.enter_slowly(true)
    }

    #[inline(never)]
    fn enter_slowly(&self, may_earn_bias: bool) -> Guard<'_, T> {
        let mut tries = 0_u32;
        // Acquire: pairs with `Guard::drop`.
        let take =
            || self.is_held.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed);
        while self.is_held.load(Ordering::Relaxed) || take().is_err() {
            tries = tries.saturating_add(1);
            if tries > 100 || cfg!(loom) { sys::relax() } else { core::hint::spin_loop() }
        }
        let held = Guard { lock: self, flag: &self.is_held };
        if self.is_biased.load(Ordering::Relaxed) {
            self.is_biased.store(false, Ordering::Relaxed);
            sys::heavy_fence(false);
            // Acquire: pairs with `Guard::drop`.
            while self.is_inside.load(Ordering::Acquire) {
                sys::relax();
            }
        }
        let token = sys::bias_token().filter(|_| may_earn_bias).unwrap_or(0);
        let turns = self.streak.with_mut(|streak| {
            // SAFETY: the ordinary lock is held.
            let (last, turns) = unsafe { &mut *streak };
            *turns = if core::mem::replace(last, token) == token { *turns + 1 } else { 1 };
            *turns
        });
        let favourite = self.favourite.load(Ordering::Relaxed);
        if turns >= STREAK && token != 0 && (favourite == 0 || favourite == token) {
            self.favourite.store(token, Ordering::Relaxed);
            self.is_biased.store(true, Ordering::Relaxed);
        }
        held
    }

    /// Lets another thread become the favourite.
    ///
    /// # Safety
    /// No other thread is entering the lock.
    pub unsafe fn forget_favourite(&self) {
        let _held = self.enter_slowly(false);
        self.favourite.store(0, Ordering::Relaxed);
    }
}
